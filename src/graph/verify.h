#pragma once

#include <optional>
#include <string>

#include "graph/groups/group.h"

namespace kiln {

/// Checks what passes rely on, here and in nested graphs: stages are in order, each tensor has one writer,
/// and types and shapes agree. Returns a description of the first fault.
std::optional<std::string> find_fault(const Graph& graph);

/// The same once its stages have been grouped. The groups then stand in for `graph.stages`, and only a
/// group's results may be read outside it.
std::optional<std::string> find_fault(const std::vector<Group>& groups, const Graph& graph);

}  // namespace kiln
