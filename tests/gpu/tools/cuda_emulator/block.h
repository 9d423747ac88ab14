#pragma once

#include <array>
#include <csetjmp>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "abi.h"
#include "counting/block_counter.h"
#include "failure.h"
#include "fiber.h"

namespace emu {

/// Runs one block at a time on the calling thread, with a fiber for each of the block's threads.
///
/// A warp runs all the way to the next barrier before another starts, and a lane to the next collective,
/// so whatever depends on threads keeping in step goes wrong.
class BlockRunner {
 public:
  /// The kernel's registers say which block this is. Throws a Failure that names the culprit.
  void run(const Kernel& kernel, const unsigned long long* arguments, bool in_reverse,
           BlockCounter* counter = nullptr);

  /// For the probe of a kernel that runs with a counter.
  static void note(const Event& event);

  /// For a signal handler. If the calling thread is in a block, `run` throws; if not, this returns.
  static void abandon(CUresult status, const char* reason, int line = 0);

 private:
  struct Copy {
    void* to;
    std::array<char, 16> bytes;
    /// How many waits its thread had made.
    int group;
  };

  /// Where a thread has stopped: in a collective, or at its end.
  struct Stop {
    std::optional<Collective> collective;
    int line = 0;
    bool operator==(const Stop&) const = default;
  };

  struct Thread {
    Index index = {};
    Context context;
    Stop stop;
    void* operands = nullptr;
    std::vector<Copy> copies;
    int waits = 0;
  };

  void start_threads();
  void run_warps();
  void run_warp(std::span<Thread> warp);
  void expect_same_stop(const Thread& first, Thread& other);
  std::span<char> shared() const { return {kernel_->shared_begin, kernel_->shared_end}; }
  std::string locate(const std::string& reason) const;

  // What the fibers call.
  [[noreturn]] static void run_thread();
  static void join(Collective collective, void* operands, int line);
  static void copy_async(void* to, const void* from, int line);
  static void await_copies(int lag);
  static void report(Misuse misuse, int line);

  std::deque<Stack> stacks_;
  std::vector<Thread> threads_;
  Context scheduler_;
  sigjmp_buf escape_ = {};

  // The block in progress.
  const Kernel* kernel_ = nullptr;
  const unsigned long long* arguments_ = nullptr;
  bool in_reverse_ = false;
  BlockCounter* counter_ = nullptr;
  Thread* thread_ = nullptr;
  Failure failure_;
  int failed_line_ = 0;
};

}  // namespace emu
