#include "measure/timing.h"

#include <algorithm>

#include "support/integer.h"
#include "support/progress.h"

namespace kiln::measure {
namespace {

constexpr double kSeconds = 2;
constexpr int kFewestRuns = 5;
constexpr int kMostRuns = 100'000;

}  // namespace

void repeat(std::optional<int> runs, FunctionRef<void()> run) {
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

Statistics statistics_of(const std::vector<double>& samples) {
  Statistics statistics;
  for (const auto& [name, percent] : kStatistics) statistics.emplace_back(name, percentile(samples, percent));
  return statistics;
}

}  // namespace kiln::measure
