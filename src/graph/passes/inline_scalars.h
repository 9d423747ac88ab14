#pragma once

#include "graph/graph.h"

namespace kiln {

/// Makes the maps that read a single number work it out themselves, if that takes only a few operations.
void inline_scalars(Graph& graph);

}  // namespace kiln
