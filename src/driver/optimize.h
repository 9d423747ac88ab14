#pragma once

#include "graph/groups/group.h"
#include "records/answers.h"
#include "targets/target.h"

namespace kiln {

/// Takes one graph through the passes, and cuts it into the groups that become kernels. Those nested in it
/// are left for their own turn.
std::vector<Group> optimize(Graph& graph, const Target& target, Precision precision, Answers& answers);

}  // namespace kiln
