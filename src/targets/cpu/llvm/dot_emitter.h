#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/expr.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

/// A Dot of these operands: by the machine's instruction where one is exact for them, and else step by step.
llvm::Value* emit_dot(llvm::IRBuilder<>& b, const Machine& machine, const Expr& dot,
                      llvm::ArrayRef<llvm::Value*> operands);

}  // namespace kiln::cpu
