#pragma once

#include <vector>

#include "graph/graph.h"
#include "kiln/model.h"

namespace kiln {

/// Runs a graph in the interpreter, with its strictest checks. The outputs are in the graph's order.
std::vector<Array> interpret(const Graph& graph, const Feeds& feeds);

}  // namespace kiln
