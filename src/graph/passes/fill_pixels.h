#pragma once

#include "graph/graph.h"

namespace kiln {

using LanesFor = FunctionRef<int64_t(DType)>;

/// Gives a convolution over a large picture of few channels a padded copy of it, in which the channels of a
/// pixel lie together, and zeros fill them up to whole vectors.
void fill_pixels(Graph& graph, LanesFor lanes_for);

}  // namespace kiln
