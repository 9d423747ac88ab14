#include "runtime/held_state.h"

#include <algorithm>
#include <utility>

#include "support/bytes.h"
#include "support/error.h"
#include "support/integer.h"

namespace kiln::runtime {
namespace {

/// The same bytes as [second, first, ...], where they lay as [first, second, ...].
Array transposed(const Array& from, int64_t first, int64_t second) {
  const Array to(from.dtype(), from.shape());
  const auto piece = floor_div(static_cast<int64_t>(from.byte_size()), first * second);
  for (int64_t i = 0; piece > 0 && i < first; ++i) {
    for (int64_t j = 0; j < second; ++j) {
      std::copy_n(from.data() + (i * second + j) * piece, piece, to.data() + (j * first + i) * piece);
    }
  }
  return to;
}

}  // namespace

const Block& HeldState::block(Slot::Kind kind) const {
  if (kind == Slot::Kind::State) return *memory_;
  if (!is_updated_) fail("the program is malformed: it uses the spare of '{}' too soon", state_->input.name);
  return *spare_;
}

int64_t HeldState::bytes_of(std::span<const int64_t> shape) const {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail("the inputs are too small: state '{}' would have the shape [{}]", state_->input.name,
         fmt::join(shape, ", "));
  }
  return checked_mul(checked_product(shape), size_of(state_->input.dtype));
}

int64_t HeldState::row_bytes(std::span<const int64_t> shape) const {
  return floor_div(bytes_of(shape), shape[state_->axis.value()]);
}

void HeldState::update(const Update& update, std::span<const int64_t> sizes, BlockQueue& queue) {
  if (is_updated_) fail("the program is malformed: it updates '{}' twice", state_->input.name);
  next_shape_.clear();
  for (const SizeId extent : update.shape) next_shape_.push_back(sizes[extent]);
  const int64_t bytes = bytes_of(next_shape_);
  if (!state_->axis) {
    queue.reserve(spare_, bytes, 0);
    is_updated_ = true;
    return;
  }

  const int64_t first = std::clamp<int64_t>(sizes[update.first_row], 0, rows());
  const int64_t end = std::clamp(sizes[update.end_row], first, rows());
  check_rows_fit(first);
  const int64_t offset = first * row_bytes(shape_);
  const int64_t overwritten = (end - first) * row_bytes(shape_);
  queue.reserve(memory_, bytes, bytes_of(shape_));
  queue.reserve(spare_, overwritten, 0);
  if (overwritten > 0) queue.copy(*spare_, 0, *memory_, offset, overwritten);
  saved_offset_ = offset;
  saved_bytes_ = overwritten;
  is_updated_ = true;
}

/// The rows before the first that is written stay where they are.
void HeldState::check_rows_fit(int64_t first_row) const {
  for (size_t axis = 0; first_row > 0 && axis < shape_.size(); ++axis) {
    if (axis == state_->axis || shape_[axis] == next_shape_[axis]) continue;
    fail("state '{}' has the shape [{}], and cannot grow to [{}]", state_->input.name,
         fmt::join(shape_, ", "), fmt::join(next_shape_, ", "));
  }
}

bool HeldState::commit() noexcept {
  if (!std::exchange(is_updated_, false)) return false;
  saved_bytes_ = 0;
  std::swap(shape_, next_shape_);
  if (state_->axis) return false;
  std::swap(memory_, spare_);
  return true;
}

void HeldState::roll_back(BlockQueue& queue) {
  is_updated_ = false;
  if (const int64_t bytes = std::exchange(saved_bytes_, 0); bytes > 0) {
    queue.copy(*memory_, saved_offset_, *spare_, 0, bytes);
  }
}

void HeldState::resize(std::vector<int64_t> shape, BlockQueue& queue) {
  queue.reserve(memory_, bytes_of(shape), 0);
  shape_ = std::move(shape);
}

void HeldState::clear_from(int64_t offset, BlockQueue& queue) {
  constexpr int64_t kPiece = 1 << 20;
  const int64_t end = bytes_of(shape_);
  const std::vector<std::byte> zeros(std::clamp<int64_t>(end - offset, 0, kPiece));
  for (; offset < end; offset += kPiece) {
    queue.write(*memory_, offset, std::span(zeros).first(std::min(kPiece, end - offset)));
  }
}

void HeldState::begin(std::vector<int64_t> shape, BlockQueue& queue) {
  resize(std::move(shape), queue);
  if (state_->first_value.empty()) return clear_from(0, queue);
  queue.write(*memory_, 0, state_->first_value);
}

void HeldState::assign(const Array& value, BlockQueue& queue) {
  resize(value.shape(), queue);
  if (value.size() == 0) return;
  const auto outer = std::span(shape_).first(state_->axis.value_or(0));
  const Array stored = state_->axis ? transposed(value, checked_product(outer), rows()) : value;
  queue.write(*memory_, 0, kiln::bytes_of(stored));
}

void HeldState::assign(const HeldState& other, BlockQueue& queue) {
  resize(other.shape_, queue);
  if (const int64_t bytes = bytes_of(shape_); bytes > 0) queue.copy(*memory_, 0, *other.memory_, 0, bytes);
}

void HeldState::truncate(int64_t rows, BlockQueue& queue) {
  if (rows >= this->rows()) return;
  if (state_->grows) {
    shape_[state_->axis.value()] = rows;
  } else {
    clear_from(rows * row_bytes(shape_), queue);
  }
}

Array HeldState::value(BlockQueue& queue) const {
  Array stored(state_->input.dtype, shape_);
  if (stored.size() == 0) return stored;
  queue.read(*memory_, {stored.data(), stored.byte_size()});
  if (!state_->axis) return stored;
  return transposed(stored, rows(), checked_product(std::span(shape_).first(*state_->axis)));
}

}  // namespace kiln::runtime
