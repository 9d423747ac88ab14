#pragma once

#include "graph/graph.h"

namespace kiln {

/// Gives a convolution over a large picture of few channels a padded copy of it, in which the channels of a
/// pixel lie together, and zeros fill them up to a multiple of `lanes`.
void fill_pixels(Graph& graph, int64_t lanes);

}  // namespace kiln
