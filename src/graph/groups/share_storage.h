#pragma once

#include "graph/groups/group.h"

namespace kiln {

/// Removes the groups that only move elements, where the tensors can share memory instead, and enters those
/// tensors in the graph's table:
///
/// - What is copied to an output is computed there.
/// - The parts of a concatenation are computed in their places in it.
/// - A slice or a reshape is a view of its source.
///
/// A tensor's rows stay contiguous, and only its outer strides and its offset change.
void share_storage(std::vector<Group>& groups, Graph& graph);

}  // namespace kiln
