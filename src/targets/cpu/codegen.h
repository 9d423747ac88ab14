#pragma once

#include <string>
#include <vector>

#include "ir/stmt.h"
#include "kiln/array.h"
#include "targets/code_form.h"
#include "targets/code_store.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

// No header outside llvm/ includes LLVM's, which are slow to compile.

struct KernelCode {
  std::string code;
  /// What the kernel needs beside its buffers, in terms of its dimensions.
  Expr scratch_bytes;
  Expr worker_scratch_bytes;
};

/// Compiles a lowered function to a `KernelEntry` of its name, which is passed `dims` in this order.
/// Its `Source` is LLVM IR, and its `Binary` an object file. Several threads may call this at once.
KernelCode generate_code(const Function& function, const std::vector<Expr>& dims, const Machine& target,
                         CodeForm form, const CodeStore* store = nullptr);

std::string llvm_build_id();

/// Links objects into one shared object. LLD runs in this process, so users need no C compiler.
Array link_objects(std::vector<std::string> objects, const Machine& target);

}  // namespace kiln::cpu
