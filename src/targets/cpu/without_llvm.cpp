// Takes the place of llvm/ in a build without LLVM.
#include "support/error.h"
#include "targets/cpu/codegen.h"

namespace kiln::cpu {
namespace {

[[noreturn]] void refuse() {
  fail<UnsupportedError>(
      "this Kiln was built without LLVM, so it cannot compile for cpu\n"
      "  hint: choose the target cuda, opencl or adreno, or build with -DKILN_LLVM=ON");
}

}  // namespace

KernelCode generate_code(const Function&, const std::vector<Expr>&, const Machine&, CodeForm,
                         const CodeStore*) {
  refuse();
}

std::string llvm_build_id() { refuse(); }

Array link_objects(std::vector<std::string>, const Machine&) { refuse(); }

}  // namespace kiln::cpu
