#pragma once

#include <vector>

#include "graph/graph.h"
#include "kiln/compile.h"

namespace kiln {

/// An input, and the output that gives it its value for the next run.
struct StatePair {
  Port input;
  Port output;
  /// Absent for zeros.
  std::optional<Array> first_value;
};

/// Those that the model declares, and those that the options name or ask to have found, in the order of the
/// inputs.
std::vector<StatePair> pair_state(const Graph& graph, const CompileOptions& options);

}  // namespace kiln
