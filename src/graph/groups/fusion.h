#pragma once

#include "graph/groups/group.h"

namespace kiln {

/// Groups stages into kernels, in an order that can run, so that what passes within a group need never be
/// stored. An anchor takes its padding and the maps that follow it element by element. Other maps and
/// reductions join their only reader. A group's results are those of its last stage.
std::vector<Group> fuse(const std::vector<Stage>& stages);

}  // namespace kiln
