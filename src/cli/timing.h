#pragma once

#include "cache/cache.h"
#include "measure/timing.h"

namespace kiln::cli {

using measure::percentile;
using measure::Stopwatch;

/// `measure::repeat`, once the cache's writer no longer takes a core from what is being timed.
inline void repeat(std::optional<int> runs, FunctionRef<void()> run) {
  wait_for_cache();
  measure::repeat(runs, run);
}

}  // namespace kiln::cli
