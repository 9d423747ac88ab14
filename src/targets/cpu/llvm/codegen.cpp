// From LLVM IR to machine code. The schedule has already tiled, unrolled and vectorized, so LLVM only tidies
// up.
#include "targets/cpu/codegen.h"

#include <llvm/Analysis/AliasAnalysis.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "support/error.h"
#include "targets/cpu/llvm/kernel_emitter.h"

namespace kiln::cpu {
namespace {

constexpr const char* kTriple = "x86_64-unknown-linux-gnu";
// SROA is what turns a tile with constant indices into registers.
constexpr const char* kPasses =
    "function(simplifycfg,sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,loop-mssa(licm),"
    "simplifycfg)";

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
  });
  std::string error;
  const llvm::Target* const backend = llvm::TargetRegistry::lookupTarget(kTriple, error);
  if (backend == nullptr) fail<InternalError>("LLVM has no x86 back end: {}", error);
  return std::unique_ptr<llvm::TargetMachine>(
      backend->createTargetMachine(kTriple, target.arch, "", {}, llvm::Reloc::PIC_));
}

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
}

std::string write_code(llvm::Module& module, llvm::TargetMachine& machine, CodeForm form) {
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  if (form == CodeForm::LlvmText) {
    module.print(stream, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    const auto kind =
        form == CodeForm::Object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
    if (machine.addPassesToEmitFile(passes, stream, nullptr, kind)) {
      fail<InternalError>("LLVM cannot write code for this target");
    }
    passes.run(module);
  }
  return std::string(code);
}

}  // namespace

KernelCode generate_code(const Function& function, const std::vector<Expr>& dims, const Target& target,
                         CodeForm form) {
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(form == CodeForm::Object);
  llvm::Module module(function.name, context);
  module.setTargetTriple(kTriple);
  module.setDataLayout(machine->createDataLayout());
  const ScratchBytes scratch = emit_kernel(module, function, dims);

  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(module, &stream)) fail<InternalError>("internal error: bad LLVM IR: {}", faults);
  optimize(module, *machine);
  return {write_code(module, *machine, form), scratch.shared, scratch.per_worker};
}

}  // namespace kiln::cpu
