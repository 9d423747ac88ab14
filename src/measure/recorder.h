#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "measure/timing.h"
#include "runtime/executor.h"

namespace kiln::measure {

/// A launch that took place. One in a loop has an event for each trip.
struct Event {
  /// A position in `Model::launches()`.
  size_t launch = 0;
  /// When the host asked for it, in seconds since the recorder was made.
  double start = 0;
  double seconds = 0;
};

/// What a launch read and wrote, each such as "float32[1,64]". A file of format 1 does not say.
struct LaunchShapes {
  std::vector<std::string> reads;
  std::vector<std::string> writes;

  bool operator==(const LaunchShapes&) const = default;
};

struct Recording {
  double start = 0;
  double seconds = 0;
  /// This is a deque because a backend keeps a pointer to each `seconds`, and may fill it in only when the
  /// run ends.
  std::deque<Event> events;
  /// For each of `Model::launches()`.
  std::vector<LaunchCost> costs;
  /// The values of the program's sizes when the run began.
  std::vector<int64_t> sizes;
  /// The most that each intermediate tensor took, of those whose size comes from data.
  std::map<runtime::SlotId, int64_t> allocations;
};

/// Runs a model as `Model::profile` does, and notes each launch on its way to the device.
class Recorder {
 public:
  /// Loads the model's code.
  explicit Recorder(const Model& model);

  Recording run(const Feeds& feeds);

  /// Runs as `Model::run` does, but on the code that the recorder has loaded, which a phone would take long
  /// to build again.
  std::vector<Array> run_untimed(const Feeds& feeds);

  /// The shapes of each launch that has run, as they were the first time, by position in `Model::launches()`.
  const std::map<size_t, LaunchShapes>& shapes() const { return shapes_; }

 private:
  class Tap;

  const Model model_;
  const std::unique_ptr<runtime::LoadedCode> code_;
  const Stopwatch clock_;
  /// For each instruction, how many launches come before it.
  std::vector<size_t> launch_numbers_;
  Recording recording_;
  std::map<size_t, LaunchShapes> shapes_;
  runtime::Executor executor_;
  std::optional<runtime::Executor> untimed_executor_;
};

struct KernelTimes {
  size_t runs = 0;
  /// For each of `Model::launches()`, with its median time.
  std::vector<LaunchCost> costs;
  /// The last few runs, for a timeline. There is at least one.
  std::deque<Recording> last_runs;
  /// As `Recorder::shapes`, so it lacks the launches that never ran.
  std::map<size_t, LaunchShapes> shapes;
};

/// Records one run to warm up, and then as many as `repeat` makes of `runs`.
KernelTimes time_kernels(Recorder& recorder, const Feeds& feeds, std::optional<int> runs);

std::map<std::string, std::vector<int64_t>> shapes_of(const Feeds& feeds);

}  // namespace kiln::measure
