#include "measure/recorder.h"

#include <algorithm>
#include <utility>

#include "support/containers.h"
#include "support/error.h"

namespace kiln::measure {

using namespace runtime;

namespace {

std::vector<std::string> describe(const std::vector<Operand>& operands, const Run& run) {
  return map(operands, [&](const Operand& operand) {
    const auto extents = map(operand.shape, [&](SizeId extent) { return run.value(extent); });
    return fmt::format("{}[{}]", to_string(operand.dtype), fmt::join(extents, ","));
  });
}

}  // namespace

/// A backend that forwards each call to the device's own, and records an event for each launch.
class Recorder::Tap final : public Backend {
 public:
  explicit Tap(Recorder& recorder) : recorder_(recorder), device_(recorder.code_->make_backend()) {}

  BlockQueue& blocks() override { return device_->blocks(); }

  void begin(const Run& run) override {
    recorder_.recording_.sizes = run.table->sizes;
    device_->begin(run);
  }

  void launch(const Run& run, const Launch& launch, size_t position, double* /*sum*/) override {
    const size_t number = recorder_.launch_numbers_[position];
    if (!recorder_.shapes_.contains(number)) {
      recorder_.shapes_[number] = {describe(launch.reads, run), describe(launch.writes, run)};
    }
    std::deque<Event>& events = recorder_.recording_.events;
    events.push_back({number, recorder_.clock_.seconds()});
    device_->launch(run, launch, position, &events.back().seconds);
  }

  int64_t read_size(const Run& run, SlotId slot) override { return device_->read_size(run, slot); }
  void allocate(SlotId slot, int64_t bytes) override {
    int64_t& most = recorder_.recording_.allocations[slot];
    most = std::max(most, bytes);
    device_->allocate(slot, bytes);
  }
  void allocate_output(size_t port, int64_t bytes, std::byte* buffer) override {
    device_->allocate_output(port, bytes, buffer);
  }
  Array take_output(size_t port, DType dtype, std::vector<int64_t> shape, std::byte* buffer) override {
    return device_->take_output(port, dtype, std::move(shape), buffer);
  }
  void finish() override { device_->finish(); }
  void abandon() noexcept override { device_->abandon(); }

 private:
  Recorder& recorder_;
  const std::unique_ptr<Backend> device_;
};

Recorder::Recorder(const Model& model)
    : model_(model),
      code_(load_code(model_.program(), model_.threads())),
      executor_(model_.program(), std::make_unique<Tap>(*this)) {
  for (size_t launches = 0; const Instruction& instruction : model_.program().instructions) {
    launch_numbers_.push_back(launches);
    if (std::holds_alternative<Launch>(instruction)) ++launches;
  }
}

Recording Recorder::run(const Feeds& feeds) {
  std::vector<LaunchCost> by_instruction(model_.program().instructions.size());
  recording_ = {.start = clock_.seconds()};
  StreamState blank(model_.program());
  executor_.run(feeds, blank, {}, {}, by_instruction);
  recording_.seconds = clock_.seconds() - recording_.start;

  recording_.costs = costs_of_launches(model_.program(), by_instruction);
  for (const Event& event : recording_.events) recording_.costs[event.launch].seconds += event.seconds;
  return std::move(recording_);
}

std::vector<Array> Recorder::run_untimed(const Feeds& feeds) {
  if (!untimed_executor_) untimed_executor_.emplace(model_.program(), code_->make_backend());
  StreamState blank(model_.program());
  return untimed_executor_->run(feeds, blank);
}

KernelTimes time_kernels(Recorder& recorder, const Feeds& feeds, std::optional<int> runs) {
  constexpr size_t kRunsInTimeline = 10;
  // A model with long loops gets fewer runs there.
  constexpr size_t kEventsInTimeline = 100'000;

  Recording cold;
  repeat(1, [&] { cold = recorder.run(feeds); });
  const size_t runs_to_keep =
      std::clamp<size_t>(kEventsInTimeline / (cold.events.size() + 1), 1, kRunsInTimeline);

  KernelTimes times{.costs = cold.costs};
  std::vector<std::vector<double>> seconds(times.costs.size());
  repeat(runs, [&] {
    const Recording& run = times.last_runs.emplace_back(recorder.run(feeds));
    for (size_t i = 0; i < seconds.size(); ++i) seconds[i].push_back(run.costs[i].seconds);
    if (++times.runs > runs_to_keep) times.last_runs.pop_front();
  });
  for (size_t i = 0; i < seconds.size(); ++i) times.costs[i].seconds = percentile(std::move(seconds[i]), 50);
  times.shapes = recorder.shapes();
  return times;
}

std::map<std::string, std::vector<int64_t>> shapes_of(const Feeds& feeds) {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const auto& [name, array] : feeds) shapes.emplace(name, array.shape());
  return shapes;
}

}  // namespace kiln::measure
