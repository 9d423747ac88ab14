// Kernels name no C library, since Linux and Android have different names for those. They call such functions
// as powf through a table, which the runtime fills when it loads them.
#include "targets/cpu/llvm/imports.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Target/TargetMachine.h>

#include <set>

#include "runtime/kernel_abi.h"
#include "targets/cpu/llvm/machine.h"

namespace kiln::cpu {
namespace {

/// Only the objects tell, since LLVM's back end adds calls of its own for what the processor lacks.
std::set<std::string> undefined_symbols(const std::vector<std::string>& objects) {
  std::set<std::string> names;
  for (const std::string& object : objects) {
    const auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({object, "kernel"}));
    for (const llvm::object::SymbolRef& symbol : file->symbols()) {
      if ((llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0) {
        names.insert(llvm::cantFail(symbol.getName()).str());
      }
    }
  }
  return names;
}

/// A variadic thunk leaves every argument and result where it is, so it stands in for any signature.
void define_jump(llvm::Module& module, const std::string& name, llvm::Constant* slot) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::FunctionType* const any = llvm::FunctionType::get(b.getVoidTy(), true);
  llvm::Function* const jump = llvm::Function::Create(any, llvm::Function::ExternalLinkage, name, module);
  jump->setVisibility(llvm::Function::HiddenVisibility);
  jump->addFnAttr("thunk");
  jump->addFnAttr(llvm::Attribute::NoUnwind);
  b.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "entry", jump));
  b.CreateCall(any, b.CreateLoad(b.getPtrTy(), slot))->setTailCallKind(llvm::CallInst::TCK_MustTail);
  b.CreateRetVoid();
}

}  // namespace

std::optional<std::string> define_imports(const std::vector<std::string>& objects, const Machine& target) {
  const std::set<std::string> names = undefined_symbols(objects);
  if (names.empty()) return std::nullopt;

  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(target);
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = make_module("imports", context, *machine);
  llvm::IRBuilder<> b(context);
  llvm::StructType* const entry = llvm::StructType::get(b.getPtrTy(), b.getPtrTy());
  llvm::ArrayType* const layout = llvm::ArrayType::get(entry, names.size() + 1);
  auto* const table = llvm::cast<llvm::GlobalVariable>(module->getOrInsertGlobal(runtime::kImports, layout));
  table->setVisibility(llvm::GlobalValue::ProtectedVisibility);

  std::vector<llvm::Constant*> entries;
  for (const std::string& name : names) {
    const size_t offset = entries.size() * sizeof(runtime::Import) + offsetof(runtime::Import, address);
    define_jump(*module, name,
                llvm::ConstantExpr::getGetElementPtr(b.getInt8Ty(), table, b.getInt64(offset)));
    entries.push_back(llvm::ConstantStruct::get(entry, b.CreateGlobalString(name, "", 0, module.get()),
                                                llvm::Constant::getNullValue(b.getPtrTy())));
  }
  entries.push_back(llvm::Constant::getNullValue(entry));
  table->setInitializer(llvm::ConstantArray::get(layout, entries));
  return write_code(*module, *machine, CodeForm::Binary);
}

}  // namespace kiln::cpu
