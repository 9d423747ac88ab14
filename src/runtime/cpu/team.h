#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/cpu/thread_pool.h"
#include "runtime/kernel_abi.h"

namespace kiln::runtime {

struct Scratch {
  std::byte* shared = nullptr;
  /// One piece for each thread that the team can hold.
  std::byte* workers = nullptr;
  int64_t bytes_per_worker = 0;
};

/// The threads behind one run: its caller, and the workers that it has borrowed. They share parallel loops by
/// work stealing. A *seat* is a thread's number in the team, and the caller has seat 0.
///
/// Each thread starts a loop with one contiguous share, the same fraction in every loop, and works through it
/// from the front. So a kernel's prefetch of the next iteration pays off, and the next kernel finds its
/// inputs in the same core's cache. A thread that runs out takes the back half of another's share, and goes
/// through that from the front too.
class Team final : private KernelContext, private Job {
 public:
  explicit Team(int capacity);

  /// The most threads that can take part, the caller included.
  int capacity() const { return static_cast<int>(shares_.size()); }

  /// Runs a kernel, with as many workers as the pool can spare.
  void call(KernelEntry entry, void* const* buffers, const int64_t* dims, const Scratch& memory);

  /// Gives the workers back to the pool.
  void dismiss() { return_workers(workers_); }

 private:
  /// A loop is cut into nearly equal pieces, few enough that a range of them fits one atomic word.
  struct alignas(uint64_t) Pieces {
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  /// The pieces that one thread has yet to start.
  struct alignas(kAlignment) Share {
    std::optional<Pieces> take_front();
    std::optional<Pieces> take_back_half();

    std::atomic<Pieces> pieces;
  };

  void distribute(Task task, const void* closure, int64_t count);
  void take_part(size_t seat) override;
  bool steal(size_t thief);
  int64_t first_iteration(uint32_t piece) const;

  std::vector<Share> shares_;
  std::vector<Worker*> workers_;
  Scratch memory_;

  // The loop in progress.
  Task task_ = nullptr;
  const void* closure_ = nullptr;
  int64_t count_ = 0;
  size_t seats_ = 0;
  uint32_t pieces_ = 0;
};

}  // namespace kiln::runtime
