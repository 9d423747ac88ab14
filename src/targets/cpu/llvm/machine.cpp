#include "targets/cpu/llvm/machine.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "support/error.h"

namespace kiln::cpu {
namespace {

struct LlvmNames {
  std::string_view triple;
  std::string_view processor;
  std::string_view features;
};

LlvmNames names_of(const runtime::Architecture& arch) {
  switch (arch.family) {
    case runtime::CpuFamily::X86: return {"x86_64-unknown-linux-gnu", arch.name, ""};
    // The same code serves Android, which keeps x18 for its shadow call stack and still runs on the A53.
    case runtime::CpuFamily::Arm:
      return {"aarch64-unknown-linux-gnu", "generic", "+neon,+reserve-x18,+fix-cortex-a53-835769"};
  }
  KILN_UNREACHABLE();
}

void register_back_ends() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeAArch64AsmParser();
}

}  // namespace

std::unique_ptr<llvm::TargetMachine> make_machine(const Machine& target) {
  static std::once_flag registered;
  std::call_once(registered, register_back_ends);
  const auto [triple, processor, usual_features] = names_of(target.arch);
  std::string features(usual_features);
  for (const std::string& extension : target.extensions)
    features += (features.empty() ? "+" : ",+") + extension;
  // Otherwise LLVM takes such an instruction apart to shorten its latency, which a tile of sums hides anyway.
  if (features.find("vnni") != std::string::npos) features += ",+fast-dpwssd";
  std::string error;
  const llvm::Target* const back_end = llvm::TargetRegistry::lookupTarget(triple, error);
  if (back_end == nullptr) fail<InternalError>("LLVM has no back end for {}: {}", triple, error);
  return std::unique_ptr<llvm::TargetMachine>(
      back_end->createTargetMachine(triple, processor, features, {}, llvm::Reloc::PIC_));
}

std::unique_ptr<llvm::Module> make_module(const std::string& name, llvm::LLVMContext& context,
                                          const llvm::TargetMachine& machine) {
  auto module = std::make_unique<llvm::Module>(name, context);
  module->setTargetTriple(machine.getTargetTriple().str());
  module->setDataLayout(machine.createDataLayout());
  return module;
}

std::string write_code(llvm::Module& module, llvm::TargetMachine& machine, CodeForm form) {
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  if (form == CodeForm::Source) {
    module.print(stream, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    const auto kind =
        form == CodeForm::Binary ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
    if (machine.addPassesToEmitFile(passes, stream, nullptr, kind)) {
      fail<InternalError>("LLVM cannot write code for this target");
    }
    passes.run(module);
  }
  return std::string(code);
}

}  // namespace kiln::cpu
