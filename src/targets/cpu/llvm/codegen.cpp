// From LLVM IR to machine code. The schedule has already tiled, unrolled and vectorized, so LLVM only tidies
// up.
#include "targets/cpu/codegen.h"

#include <llvm/Analysis/AliasAnalysis.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include "support/error.h"
#include "targets/cpu/llvm/dot_emitter.h"
#include "targets/cpu/llvm/kernel_emitter.h"
#include "targets/cpu/llvm/machine.h"

namespace kiln::cpu {
namespace {

// SROA is what turns a tile with constant indices into registers.
constexpr const char* kPasses =
    "function(simplifycfg,sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,loop-mssa(licm),"
    "simplifycfg)";

void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, kPasses)) {
    fail<InternalError>("LLVM rejects the pass list: {}", llvm::toString(std::move(error)));
  }
  passes.run(module, modules);
  for (llvm::Function& function : module) join_small_dots(function);
}

}  // namespace

KernelCode generate_code(const Function& function, const std::vector<Expr>& dims, const Machine& target,
                         CodeForm form) {
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(form == CodeForm::Binary);
  const std::unique_ptr<llvm::Module> module = make_module(function.name, context, *machine);
  const ScratchBytes scratch = emit_kernel(*module, function, dims, target);

  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(*module, &stream)) fail<InternalError>("internal error: bad LLVM IR: {}", faults);
  optimize(*module, *machine);
  return {write_code(*module, *machine, form), scratch.shared, scratch.per_worker};
}

}  // namespace kiln::cpu
