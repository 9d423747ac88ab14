#include "kiln/stream.h"

#include <atomic>

#include "runtime/executor_pool.h"
#include "runtime/outputs.h"
#include "support/error.h"
#include "support/error_kinds.h"
#include "support/scope_exit.h"

namespace kiln {

using runtime::BlockQueue;

struct Stream::Parts {
  explicit Parts(Model shared) : model(std::move(shared)), state(model.program()) {}

  /// Calls `action`, and refuses if another thread is using the stream. Waiting on a lock instead would make
  /// the order of two runs, and so their results, a matter of chance.
  template <typename Action>
  auto exclusively(const Action& action) {
    if (is_busy.exchange(true, std::memory_order_acquire)) {
      fail<ArgumentError>("another thread is using the stream\n  hint: give each thread a stream of its own");
    }
    const ScopeExit leave([&] { is_busy.store(false, std::memory_order_release); });
    return action();
  }

  void with_queue(FunctionRef<void(BlockQueue&)> action) {
    exclusively([&] { model.executors().with_queue(action); });
  }

  const Model model;
  runtime::StreamState state;
  std::atomic<bool> is_busy = false;
};

Stream::Stream(Model model) : parts_(std::make_unique<Parts>(std::move(model))) {
  if (!parts_->model.state().empty()) return;
  fail<ArgumentError>(
      "the model has no state, so it has no streams\n"
      "  hint: compile it with --state auto; in Python and C++, the option is 'state'");
}

Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

const Model& Stream::model() const { return parts_->model; }

std::vector<Array> Stream::run(const Feeds& feeds, OutputBuffers buffers, const Review& review) {
  return parts_->exclusively([&] { return model().executors().run(feeds, parts_->state, buffers, review); });
}

std::vector<Array> Stream::enqueue(const Feeds& feeds, CudaStream stream) {
  return parts_->exclusively([&] { return model().executors().enqueue(feeds, parts_->state, stream); });
}

std::vector<PartialShape> Stream::output_shapes(const Feeds& feeds) const {
  return parts_->exclusively(
      [&] { return infer_output_shapes(model().program(), feeds, parts_->state.held()); });
}

std::vector<LaunchCost> Stream::profile(const Feeds& feeds) {
  return parts_->exclusively([&] { return model().executors().profile(feeds, parts_->state); });
}

int64_t Stream::length() const {
  return parts_->exclusively([&] { return parts_->state.length(); });
}

void Stream::reset() {
  parts_->exclusively([&] { parts_->state.reset(); });
}

void Stream::truncate(int64_t length) {
  parts_->with_queue([&](BlockQueue& queue) { parts_->state.truncate(length, queue); });
}

Stream Stream::fork() const {
  Stream twin(model());
  parts_->with_queue([&](BlockQueue& queue) { twin.parts_->state = parts_->state.copy(queue); });
  return twin;
}

Feeds Stream::state() const {
  Feeds values;
  parts_->with_queue([&](BlockQueue& queue) { values = parts_->state.values(queue); });
  return values;
}

void Stream::set_state(const Feeds& values) {
  parts_->with_queue([&](BlockQueue& queue) { parts_->state.assign(values, queue); });
}

Stream Model::stream() const { return Stream(*this); }

}  // namespace kiln
