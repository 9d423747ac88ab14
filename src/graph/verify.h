#pragma once

#include <optional>
#include <string>

#include "graph/groups/group.h"

namespace kiln {

/// The first way in which a graph, or one nested in it, is not what passes take it to be.
std::optional<std::string> find_fault(const Graph& graph);

/// The same once its stages have been grouped. The groups then stand in for `graph.stages`.
std::optional<std::string> find_fault(const std::vector<Group>& groups, const Graph& graph);

}  // namespace kiln
