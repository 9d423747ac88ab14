#include "cli/timing.h"

#include <algorithm>

#include "cache/cache.h"
#include "support/integer.h"
#include "support/progress.h"

namespace kiln::cli {
namespace {

constexpr double kSeconds = 2;
constexpr int kFewestRuns = 5;
constexpr int kMostRuns = 100'000;

}  // namespace

void repeat(std::optional<int> runs, FunctionRef<void()> run) {
  wait_for_cache();  // Its writer would take a core from what is being timed.
  Activity activity("running", runs > 1 ? runs.value_or(0) : 0);
  const Stopwatch stopwatch;
  const auto is_enough = [&](int done) {
    return runs ? done == *runs
                : done == kMostRuns || (done >= kFewestRuns && stopwatch.seconds() >= kSeconds);
  };
  for (int done = 0; !is_enough(done); ++done) {
    run();
    activity.advance();
  }
}

double percentile(std::vector<double> samples, int percent) {
  const auto sample =
      samples.begin() + std::max<int64_t>(ceil_div(std::ssize(samples) * percent, 100) - 1, 0);
  std::nth_element(samples.begin(), sample, samples.end());
  return *sample;
}

}  // namespace kiln::cli
