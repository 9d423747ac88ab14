#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/expr.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

/// A Dot of these operands: by the machine's instruction where one is exact for them, and else step by step.
llvm::Value* emit_dot(llvm::IRBuilder<>& b, const Machine& machine, const Expr& dot,
                      llvm::ArrayRef<llvm::Value*> operands);

/// Where dots of four-bit factors follow each other, adds their products up in 16 bits for as long as those
/// cannot overflow, and widens them once. The sums must be in registers by now.
void join_small_dots(llvm::Function& function);

}  // namespace kiln::cpu
