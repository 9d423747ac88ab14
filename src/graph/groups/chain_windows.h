#pragma once

#include "graph/groups/group.h"

namespace kiln {

/// Makes one kernel of a product and the window that alone reads it, where the picture between them is much
/// larger than `cached_bytes`: the expansion and the depthwise filter of an inverted residual, or a stem and
/// its pool. Both then work in strips of lines, and the picture is never stored whole.
void chain_windows(std::vector<Group>& groups, const Graph& graph, int64_t cached_bytes);

}  // namespace kiln
