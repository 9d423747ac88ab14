#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "support/function_ref.h"

namespace kiln::measure {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Calls `run` the given number of times, or else for two seconds.
void repeat(std::optional<int> runs, FunctionRef<void()> run);

/// The least sample that `percent` of them do not exceed.
double percentile(std::vector<double> samples, int percent);

struct Statistic {
  const char* name;
  int percent;
};
inline constexpr std::array<Statistic, 5> kStatistics = {
    {{"min", 0}, {"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}}};

/// The value of each of `kStatistics`, with its name.
using Statistics = std::vector<std::pair<std::string, double>>;
Statistics statistics_of(const std::vector<double>& samples);

}  // namespace kiln::measure
