#pragma once

#include <vector>

#include "ir/stmt.h"
#include "targets/cpu/machine.h"

namespace llvm {
class Module;
}

namespace kiln::cpu {

struct ScratchBytes {
  Expr shared = 0;
  Expr per_worker = 0;
};

/// Adds the function to the module as runtime/kernel_abi.h describes a kernel.
ScratchBytes emit_kernel(llvm::Module& module, const Function& function, const std::vector<Expr>& dims,
                         const Machine& machine);

}  // namespace kiln::cpu
