#include "runtime/stream_state.h"

#include <algorithm>
#include <utility>

#include "runtime/inputs.h"
#include "runtime/sizes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln::runtime {
namespace {

/// Kernels count on the extents that a state declares as constants. Its next shape may depend on this run's
/// inputs, so each update is checked.
void check_keeps_fixed_extents(const Program& program, const Update& update, std::span<const int64_t> sizes) {
  const Port& port = program.states[update.state].input;
  for (size_t axis = 0; axis < port.shape.size(); ++axis) {
    const Size& declared = program.sizes[port.shape[axis]];
    if (declared.kind != Size::Kind::Constant || sizes[update.shape[axis]] == declared.value) continue;
    fail("state '{}' has the fixed extent {} along axis {}, but its next value would have {}", port.name,
         declared.value, axis, sizes[update.shape[axis]]);
  }
}

}  // namespace

std::span<const HeldState> StreamState::held() const {
  if (is_lost_) fail("the stream's state was lost when its device failed\n  hint: reset the stream");
  return held_;
}

std::vector<HeldState> StreamState::empty_states() const {
  return map(program_->states, [](const State& state) { return HeldState(state); });
}

int64_t StreamState::length() const {
  // A cache of a fixed size does not tell how much of it is in use, so it counts only if none grows.
  const bool any_grows = std::ranges::any_of(program_->states, &State::grows);
  int64_t longest = 0;
  for (size_t i = 0; i < held_.size(); ++i) {
    const State& state = program_->states[i];
    if (state.axis && state.grows == any_grows) longest = std::max(longest, held_[i].rows());
  }
  return longest;
}

void StreamState::begin(const std::vector<std::vector<int64_t>>& shapes, BlockQueue& queue) {
  held_ = empty_states();
  began_in_this_run_ = true;
  for (size_t i = 0; i < held_.size(); ++i) held_[i].begin(shapes[i], queue);
}

void StreamState::update(const Update& update, std::span<const int64_t> sizes, BlockQueue& queue) {
  check_keeps_fixed_extents(*program_, update, sizes);
  held_[update.state].update(update, sizes, queue);
}

void StreamState::commit() noexcept {
  began_in_this_run_ = false;
  const State* replaced = nullptr;
  for (size_t i = 0; i < held_.size(); ++i) {
    if (held_[i].commit()) replaced = &program_->states[i];
  }
  if (replaced == nullptr) return;
  last_replaced_ = replaced;
  least_length_ = length();
}

void StreamState::roll_back(BlockQueue& queue) noexcept {
  if (std::exchange(began_in_this_run_, false)) return held_.clear();
  try {
    for (HeldState& state : held_) state.roll_back(queue);
    queue.wait();
  } catch (...) {
    // The error that ended the run is the one to report now, and the stream's next use reports this.
    is_lost_ = true;
  }
}

void StreamState::truncate(int64_t length, BlockQueue& queue) {
  if (std::ranges::none_of(program_->states, [](const State& state) { return state.axis.has_value(); })) {
    fail<ArgumentError>("the model's state has no cache to truncate\n  hint: to go back, keep a fork");
  }
  if (length == 0) return reset();
  if (length < 0 || length > this->length()) {
    fail<ArgumentError>("cannot truncate a stream of the length {} to {}", this->length(), length);
  }
  if (length < least_length_) {
    fail<ArgumentError>(
        "cannot truncate the stream to {}: state '{}' is no cache, and has changed since it was that short\n"
        "  hint: to go back, keep a fork",
        length, last_replaced_->input.name);
  }
  for (size_t i = 0; i < held().size(); ++i) {
    if (!program_->states[i].grows || held_[i].rows() == this->length()) continue;
    fail<ArgumentError>(
        "cannot truncate the stream: cache '{}' has {} positions, and another has {}\n"
        "  hint: to go back, keep a fork",
        program_->states[i].input.name, held_[i].rows(), this->length());
  }
  for (size_t i = 0; i < held_.size(); ++i) {
    if (program_->states[i].axis) held_[i].truncate(length, queue);
  }
}

StreamState StreamState::copy(BlockQueue& queue) const {
  StreamState twin(*program_);
  if (held().empty()) return twin;
  twin.held_ = empty_states();
  for (size_t i = 0; i < held_.size(); ++i) twin.held_[i].assign(held_[i], queue);
  queue.wait();
  twin.last_replaced_ = last_replaced_;
  twin.least_length_ = least_length_;
  return twin;
}

Feeds StreamState::values(BlockQueue& queue) const {
  const auto fixed = fixed_sizes(*program_);
  Feeds values;
  for (size_t i = 0; const State& state : program_->states) {
    Array& value = values[state.input.name];
    if (!held().empty()) {
      value = held_[i++].value(queue);
      continue;
    }
    value = {state.input.dtype, map(state.first_shape, [&](SizeId size) { return fixed[size].value_or(0); })};
    std::fill_n(value.data(), value.byte_size(), std::byte{0});
    std::ranges::copy(state.first_value, value.data());
  }
  return values;
}

void StreamState::assign(const Feeds& values, BlockQueue& queue) {
  const std::vector<const Array*> matched = match_state(*program_, values);
  StreamState next(*program_);
  // A blank stream has no batch size yet, so `values` gives empty arrays for it. Assigning those makes a
  // blank stream again.
  if (std::ranges::any_of(matched, [](const Array* value) { return value->size() > 0; })) {
    next.held_ = empty_states();
  }
  for (size_t i = 0; i < next.held_.size(); ++i) {
    next.held_[i].assign(*matched[i], queue);
    if (!program_->states[i].axis) next.last_replaced_ = &program_->states[i];
  }
  if (next.last_replaced_ != nullptr) next.least_length_ = next.length();
  *this = std::move(next);
}

}  // namespace kiln::runtime
