// The last step of a compile: it turns a plan of kernel calls into the program that the runtime follows.
//
//   t = matmul(x, w)        slots: x is input 0, w is a weight, t is in the arena, y is output 0
//   y = softmax(t)          Launch matmul(x, w, t)
//                           Launch softmax(t, y)
//
// `SlotPlacer` decides where each tensor lives, `SizeWriter` writes the arithmetic for shapes and offsets,
// and `FlowWriter` writes the branches, loops and checks between the launches.
#pragma once

#include "plan/plan.h"
#include "targets/target.h"

namespace kiln {

/// Gives every tensor its place, and writes the host program that launches the kernels. `code` has the entry
/// points of each of the plan's kernels.
runtime::Program assemble(Plan plan, const std::vector<std::vector<EntryPoint>>& code, const Target& target);

}  // namespace kiln
