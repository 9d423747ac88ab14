#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "support/function_ref.h"

namespace kiln::cli {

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

}  // namespace kiln::cli
