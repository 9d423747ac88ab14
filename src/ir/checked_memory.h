#pragma once

#include <vector>

#include "ir/interpreter.h"

namespace kiln {

/// The interpreter's buffers, with the records that its checks need.
class CheckedMemory {
 public:
  explicit CheckedMemory(Checks checks) : strict_(checks == Checks::Strict) {}

  void add_input(const Buffer& buffer, Array data);
  void allocate(const Buffer& buffer, const std::vector<int64_t>& shape);
  void release(const Buffer& buffer) { buffers_.erase(buffer); }
  Array take_output(const Buffer& buffer);

  /// Steps of one reduction may come from different threads of a GPU group, which combine them.
  enum class Access : uint8_t { Plain, ReductionStep };

  Scalar read(const Buffer& buffer, std::span<const int64_t> indices, Access access = Access::Plain);
  void write(const Buffer& buffer, std::span<const int64_t> indices, Scalar value,
             Access access = Access::Plain);

  // These bracket a loop whose iterations may run at the same time.
  void begin_loop(const For& loop) { loops_.push_back({&loop, clock_ + 1, clock_ + 1}); }
  void begin_iteration() { loops_.back().iteration_start = ++clock_; }
  void end_loop() { loops_.pop_back(); }

 private:
  /// Times, by the clock; 0 is never.
  struct History {
    uint64_t written = 0;
    uint64_t read = 0;
  };
  struct Storage {
    Array data;
    /// Empty for an input, and when the checks are not strict.
    std::vector<History> history;
  };
  struct ConcurrentLoop {
    const For* loop;
    uint64_t start;
    uint64_t iteration_start;
  };

  std::pair<Storage*, size_t> locate(const Buffer& buffer, std::span<const int64_t> indices);

  /// The loop, if any, in another iteration of which `time` lies.
  const For* racing_loop(uint64_t time, Access access) const;

  bool strict_;
  BufferMap<Storage> buffers_;
  std::vector<ConcurrentLoop> loops_;
  /// Ticks whenever a concurrent iteration begins.
  uint64_t clock_ = 1;
};

}  // namespace kiln
