#pragma once

#include "graph/groups/group.h"

namespace kiln {

/// Makes one kernel of neighbouring products that differ only in their constants, as those for queries, keys
/// and values do. Their weights and results gain a first axis, and each old result becomes a view.
void stack_products(std::vector<Group>& groups, Graph& graph);

}  // namespace kiln
