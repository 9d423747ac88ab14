#pragma once

#include <memory>
#include <string>

#include "targets/cpu/codegen.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
}  // namespace llvm

namespace kiln::cpu {

/// LLVM's back end for the target. It serves one thread.
std::unique_ptr<llvm::TargetMachine> make_machine(const Machine& target);

std::unique_ptr<llvm::Module> make_module(const std::string& name, llvm::LLVMContext& context,
                                          const llvm::TargetMachine& machine);

std::string write_code(llvm::Module& module, llvm::TargetMachine& machine, CodeForm form);

}  // namespace kiln::cpu
