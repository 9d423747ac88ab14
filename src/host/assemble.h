#pragma once

#include "plan/plan.h"
#include "targets/target.h"

namespace kiln {

/// Gives every tensor its place, and writes the host program that launches the kernels. `code` has the entry
/// points of each of the plan's kernels.
runtime::Program assemble(Plan plan, const std::vector<std::vector<EntryPoint>>& code, const Target& target);

}  // namespace kiln
