#pragma once

#include <optional>
#include <vector>

#include "arith/analyzer.h"

namespace kiln {

/// The values that a variable takes: [start, start + count).
struct Sweep {
  Expr var;
  Expr start;
  Expr count;
};

inline Sweep sweep_of(const For& loop) { return {loop.var, loop.start, loop.count}; }

/// Bounds in terms of the variables that stay fixed, ends included.
struct Bounds {
  Linear min;
  Linear max;
  /// No less than `max - min`; infinite if nothing is known.
  int64_t width = 0;
};

/// Encloses what `index` is while the `sweeps` run, or gives nothing if it cannot. The analyzer must
/// know the sweeps.
std::optional<Bounds> bounds_of(const Expr& index, const std::vector<Sweep>& sweeps, Analyzer& analyzer);

/// A condition on the fixed variables under which `condition` holds throughout the sweeps.
Expr holds_throughout(const Expr& condition, const std::vector<Sweep>& sweeps, Analyzer& analyzer);

}  // namespace kiln
