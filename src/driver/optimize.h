#pragma once

#include "graph/groups/group.h"
#include "records/answers.h"
#include "targets/target.h"

namespace kiln {

/// Takes one graph through the passes, and cuts it into the groups that become kernels. The graphs that are
/// nested in it are left alone: `unnest` calls this for each of them.
std::vector<Group> optimize(Graph& graph, const Target& target, Precision precision, Answers& answers);

}  // namespace kiln
