#pragma once

#include "graph/groups/group.h"

namespace kiln {

/// Groups stages into kernels, in an order that can run, so that what passes within a group need never be
/// stored. An anchor takes its padding and the maps that follow it element by element. Other maps and
/// reductions join their only reader. A group's results are those of its last stage.
std::vector<Group> fuse(const std::vector<Stage>& stages);

/// Whether it is a concatenation whose parts start at many open places. One kernel for them all would be slow
/// to compile and to run, so it joins no reader, and each part is copied by itself.
bool has_many_open_parts(const Stage& stage);

}  // namespace kiln
