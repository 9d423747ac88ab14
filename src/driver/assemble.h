#pragma once

#include <string>
#include <vector>

#include "driver/plan.h"
#include "runtime/program.h"
#include "targets/cpu/codegen.h"

namespace kiln {

struct CompiledKernel {
  runtime::Kernel description;
  /// The dimensions that its scratch sizes are written in, in the order in which it is passed them.
  std::vector<Expr> dims;
  cpu::KernelCode code;
};

/// Gives every tensor its place, and writes the host program that launches the kernels.
runtime::Program assemble(Plan plan, const std::vector<CompiledKernel>& kernels, const cpu::Target& target);

}  // namespace kiln
