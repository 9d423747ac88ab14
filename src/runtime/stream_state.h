#pragma once

#include <span>
#include <vector>

#include "kiln/model.h"
#include "runtime/held_state.h"

namespace kiln::runtime {

/// All that a stream holds between runs. Each change is made whole or not at all. A stream owns no executor,
/// so each of its runs takes any idle one.
class StreamState {
 public:
  /// It is blank. `program` must outlive it.
  explicit StreamState(const Program& program) : program_(&program) {}

  /// One for each of the program's states. None while it is blank, since the first inputs decide their
  /// shapes.
  std::span<const HeldState> held() const;
  /// The rows of the longest cache, among those that grow if any does.
  int64_t length() const;

  // A run, which calls `begin` first if the stream is blank.
  void begin(const std::vector<std::vector<int64_t>>& shapes, BlockQueue& queue);
  void update(const Update& update, std::span<const int64_t> sizes, BlockQueue& queue);
  void commit() noexcept;
  void roll_back(BlockQueue& queue) noexcept;

  // As in `Stream`.
  void reset() { *this = StreamState(*program_); }
  void truncate(int64_t length, BlockQueue& queue);
  StreamState copy(BlockQueue& queue) const;
  Feeds values(BlockQueue& queue) const;
  void assign(const Feeds& values, BlockQueue& queue);

 private:
  std::vector<HeldState> empty_states() const;

  const Program* program_;
  std::vector<HeldState> held_;
  bool began_in_this_run_ = false;
  /// The device failed while a run was being undone.
  bool is_lost_ = false;
  /// The state, other than a cache, that changed last, and the length of the stream just after that. Its
  /// earlier values are gone, so the stream cannot be truncated to less.
  const State* last_replaced_ = nullptr;
  int64_t least_length_ = 0;
};

}  // namespace kiln::runtime
