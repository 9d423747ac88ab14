#pragma once

#include <string>
#include <vector>

#include "ir/stmt.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

/// The machine's products of narrow numbers: those for one vector, best first, and then those for tiles. One
/// that needs an extension has that as its name.
std::vector<DotInstruction> dot_instructions(const Machine& machine);

/// The machine less the extensions that a lowered function has no use for. Its code then runs without them.
Machine as_needed_by(const Function& function, Machine machine);

}  // namespace kiln::cpu
