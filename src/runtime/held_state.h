#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/blocks.h"
#include "runtime/program.h"

namespace kiln::runtime {

/// The value that one of a program's states has in one stream. It lies in a block of the device's memory, and
/// has a second block as its *spare*, so that a run that fails changes nothing:
///
///   State      `update`                                 `commit`               `roll_back`
///   A cache    Makes room for new rows, and saves in    Takes the new shape    Copies the saved
///              the spare those about to be overwritten                         rows back
///   Any other  Makes room in the spare, which the       Swaps the blocks       Has nothing to undo
///              kernels then write
///
/// A cache is stored with its rows outermost, so that it can grow without moving any of them. `assign` and
/// `value` convert from and to the model's own order of axes.
class HeldState {
 public:
  /// It has no memory until it is given a value. `state` must outlive it.
  explicit HeldState(const State& state) : state_(&state), shape_(state.input.shape.size()) {}

  /// In the model's own order of axes.
  const std::vector<int64_t>& shape() const { return shape_; }
  /// Only for a cache.
  int64_t rows() const { return shape_[state_->axis.value()]; }
  /// What a slot of the kind State or Spare stands for.
  const Block& block(Slot::Kind kind) const;

  // A run.
  void update(const Update& update, std::span<const int64_t> sizes, BlockQueue& queue);
  /// Returns whether the value has been replaced, as opposed to kept or written in place.
  bool commit() noexcept;
  void roll_back(BlockQueue& queue);

  // Between runs. The queue must then be waited for.
  /// Gives it the value that a stream starts with.
  void begin(std::vector<int64_t> shape, BlockQueue& queue);
  void assign(const Array& value, BlockQueue& queue);
  void assign(const HeldState& other, BlockQueue& queue);
  /// A cache that grows gets shorter, and in any other the later rows become zeros.
  void truncate(int64_t rows, BlockQueue& queue);
  Array value(BlockQueue& queue) const;

 private:
  int64_t bytes_of(std::span<const int64_t> shape) const;
  int64_t row_bytes(std::span<const int64_t> shape) const;
  void resize(std::vector<int64_t> shape, BlockQueue& queue);
  void clear_from(int64_t offset, BlockQueue& queue);
  void check_rows_fit(int64_t first_row) const;

  const State* state_;
  std::vector<int64_t> shape_;
  std::unique_ptr<Block> memory_;
  std::unique_ptr<Block> spare_;

  // The run in progress.
  bool is_updated_ = false;
  std::vector<int64_t> next_shape_;
  int64_t saved_offset_ = 0;
  int64_t saved_bytes_ = 0;
};

}  // namespace kiln::runtime
