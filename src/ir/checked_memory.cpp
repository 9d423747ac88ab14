// Finds races while it runs concurrent loops in order. Each element records when it was last written and
// read. A time after the start of a running loop, but before the start of its current iteration, belongs to
// another iteration.
#include "ir/checked_memory.h"

#include <cstring>

#include "support/error.h"

namespace kiln {
namespace {

std::string element_name(const Buffer& buffer, std::span<const int64_t> indices) {
  return fmt::format("{}[{}]", buffer.name(), fmt::join(indices, ", "));
}

void reject_race(const For* loop, const Buffer& buffer, std::span<const int64_t> indices) {
  if (loop == nullptr) return;
  fail("iterations of the {} loop '{}' conflict: one writes {}, and another uses it", to_string(loop->kind),
       name_of(loop->var), element_name(buffer, indices));
}

}  // namespace

void CheckedMemory::add_input(const Buffer& buffer, Array data) { buffers_[buffer] = {std::move(data)}; }

void CheckedMemory::allocate(const Buffer& buffer, const std::vector<int64_t>& shape) {
  Storage& storage = buffers_[buffer];
  storage.data = Array(buffer.dtype(), shape);
  std::memset(storage.data.data(), 0, storage.data.byte_size());
  storage.history.assign(strict_ ? storage.data.size() : 0, {});
}

Array CheckedMemory::take_output(const Buffer& buffer) {
  const Storage& storage = buffers_.at(buffer);
  const auto gap = std::ranges::find(storage.history, 0, &History::written);
  if (gap != storage.history.end()) {
    fail("element {} of the output '{}' is never written", gap - storage.history.begin(), buffer.name());
  }
  return storage.data;
}

std::pair<CheckedMemory::Storage*, size_t> CheckedMemory::locate(const Buffer& buffer,
                                                                 std::span<const int64_t> indices) {
  const auto found = buffers_.find(buffer);
  if (found == buffers_.end()) fail("'{}' is used where it is not allocated", buffer.name());
  const std::vector<int64_t>& shape = found->second.data.shape();
  int64_t position = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (indices[i] < 0 || indices[i] >= shape[i]) {
      fail("{} is out of bounds: the shape is [{}]", element_name(buffer, indices), fmt::join(shape, ", "));
    }
    position = position * shape[i] + indices[i];
  }
  return {&found->second, position};
}

const For* CheckedMemory::racing_loop(uint64_t time, Access access) const {
  for (const auto& [loop, start, iteration_start] : loops_) {
    const bool combined = access == Access::ReductionStep && loop->axis && is_thread_axis(*loop->axis);
    if (!combined && start <= time && time < iteration_start) return loop;
  }
  return nullptr;
}

Scalar CheckedMemory::read(const Buffer& buffer, std::span<const int64_t> indices, Access access) {
  const auto [storage, position] = locate(buffer, indices);
  if (!storage->history.empty()) {
    History& history = storage->history[position];
    if (history.written == 0) {
      fail("{} is read before anything has written it", element_name(buffer, indices));
    }
    reject_race(racing_loop(history.written, access), buffer, indices);
    // A read by another iteration is the one that a later write would conflict with.
    if (racing_loop(history.read, Access::Plain) == nullptr) history.read = clock_;
  }
  return read_scalar(buffer.dtype(), storage->data.data() + position * size_of(buffer.dtype()));
}

void CheckedMemory::write(const Buffer& buffer, std::span<const int64_t> indices, Scalar value,
                          Access access) {
  const auto [storage, position] = locate(buffer, indices);
  if (!storage->history.empty()) {
    History& history = storage->history[position];
    reject_race(racing_loop(history.written, access), buffer, indices);
    reject_race(racing_loop(history.read, access), buffer, indices);
    history.written = clock_;
  }
  write_scalar(buffer.dtype(), storage->data.data() + position * size_of(buffer.dtype()), value);
}

}  // namespace kiln
