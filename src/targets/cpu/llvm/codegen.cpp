// From LLVM IR to machine code. The schedule has already tiled, unrolled and vectorized, so LLVM only tidies
// up and allocates registers.
#include "targets/cpu/codegen.h"

#include <llvm/Analysis/AliasAnalysis.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include "support/error.h"
#include "support/function_ref.h"
#include "targets/cpu/llvm/dot_emitter.h"
#include "targets/cpu/llvm/kernel_emitter.h"
#include "targets/cpu/llvm/machine.h"
#include "targets/cpu/llvm/pin_sums.h"

namespace kiln::cpu {
namespace {

// SROA is what turns a tile with constant indices into registers.
constexpr const char* kPasses =
    "function(simplifycfg,sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,loop-mssa(licm),"
    "simplifycfg)";

void freeze_after(llvm::Value& value, llvm::Instruction* place,
                  FunctionRef<bool(const llvm::Use&)> is_replaced) {
  llvm::Value* const frozen = llvm::IRBuilder<>(place).CreateFreeze(&value);
  value.replaceUsesWithIf(frozen,
                          [&](const llvm::Use& use) { return use.getUser() != frozen && is_replaced(use); });
}

/// Limits what LLVM's loop strength reduction can see. It saves the hot loop of a product a few instructions
/// in each step, but with symbolic strides it takes half of LLVM's time. It cannot see through a frozen
/// value. So in a short loop the base addresses are frozen, and in a long one, where it would gain nothing,
/// the counters are.
void simplify_for_strength_reduction(const llvm::Loop& loop) {
  constexpr size_t kLongBody = 150;
  llvm::BasicBlock* const header = loop.getHeader();
  if (loop.getNumBlocks() > 1 || header->size() > kLongBody) {
    for (llvm::PHINode& counter : header->phis()) {
      if (counter.getType()->isIntegerTy())
        freeze_after(counter, &*header->getFirstInsertionPt(), [](const llvm::Use&) { return true; });
    }
    return;
  }
  const auto is_inside = [&](const llvm::Use& use) {
    return loop.contains(llvm::cast<llvm::Instruction>(use.getUser()));
  };
  for (llvm::Instruction& user : *header) {
    for (llvm::Value* operand : user.operands()) {
      auto* const base = llvm::dyn_cast<llvm::Instruction>(operand);
      const bool is_arithmetic =
          base != nullptr && llvm::isa<llvm::BinaryOperator, llvm::GetElementPtrInst>(base);
      if (is_arithmetic && !loop.contains(base) && base->getType()->isIntOrPtrTy())
        freeze_after(*base, base->getNextNode(), is_inside);
    }
  }
}

void optimize(llvm::Module& module, llvm::TargetMachine& machine, const runtime::Architecture& arch) {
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
  for (llvm::Function& function : module) {
    join_small_dots(function);
    if (function.isDeclaration()) continue;
    for (const llvm::Loop* loop : functions.getResult<llvm::LoopAnalysis>(function).getLoopsInPreorder()) {
      if (!loop->isInnermost()) continue;
      simplify_for_strength_reduction(*loop);
      pin_sums(*loop, arch);
    }
  }
}

}  // namespace

KernelCode generate_code(const Function& function, const std::vector<Expr>& dims, const Machine& target,
                         CodeForm form, const CodeStore* store) {
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(form == CodeForm::Binary);
  const std::unique_ptr<llvm::Module> module = make_module(function.name, context, *machine);
  const ScratchBytes scratch = emit_kernel(*module, function, dims, target);

  const auto compile = [&] {
    std::string faults;
    llvm::raw_string_ostream stream(faults);
    if (llvm::verifyModule(*module, &stream)) fail<InternalError>("internal error: bad LLVM IR: {}", faults);
    optimize(*module, *machine, target.arch);
    return write_code(*module, *machine, form);
  };
  if (store == nullptr || form != CodeForm::Binary) return {compile(), scratch.shared, scratch.per_worker};
  const std::string source =
      machine->getTargetFeatureString().str() + write_code(*module, *machine, CodeForm::Source);
  return {store->recall_or(source, compile), scratch.shared, scratch.per_worker};
}

}  // namespace kiln::cpu
