#include "targets/cpu/llvm/pin_sums.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>

namespace kiln::cpu {
namespace {

/// With this many registers for the operands, LLVM's own order fits.
constexpr size_t kAmpleRegisters = 10;

bool adds_to(const llvm::Instruction& step, const llvm::Value* sum) {
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&step)) {
    return call->arg_size() == 3 && call->getType() == sum->getType();
  }
  return step.getOpcode() == llvm::Instruction::Add;
}

/// The additions that lead from a sum at the start of a turn to that of the next. None if it is no such sum.
std::vector<llvm::Instruction*> steps_of(llvm::PHINode& sum) {
  const llvm::Value* const last = sum.getIncomingValueForBlock(sum.getParent());
  std::vector<llvm::Instruction*> steps;
  for (llvm::Instruction* so_far = &sum; so_far != last; so_far = steps.back()) {
    if (!so_far->hasOneUse()) return {};
    llvm::Instruction* const next = so_far->user_back();
    if (next->getParent() != sum.getParent() || !adds_to(*next, so_far)) return {};
    steps.push_back(next);
  }
  return steps;
}

/// Passes the result through assembly that does nothing, but that no load or addition can cross.
void pin(llvm::Instruction& step) {
  auto* const type = llvm::FunctionType::get(step.getType(), {step.getType()}, false);
  auto* const nothing = llvm::InlineAsm::get(type, "", "=v,0", /*hasSideEffects=*/true);
  llvm::Value* const pinned = llvm::IRBuilder<>(step.getNextNode()).CreateCall(nothing, {&step});
  step.replaceUsesWithIf(pinned, [&](const llvm::Use& use) { return use.getUser() != pinned; });
}

}  // namespace

void pin_sums(const llvm::Loop& loop, const runtime::Architecture& arch) {
  // Arm's small cores run in order, and need the loads to be early.
  if (arch.family != runtime::CpuFamily::X86 || loop.getNumBlocks() > 1) return;
  std::vector<std::vector<llvm::Instruction*>> sums;
  for (llvm::PHINode& sum : loop.getHeader()->phis()) {
    const bool fills_register =
        sum.getType()->isVectorTy() &&
        std::cmp_equal(sum.getType()->getPrimitiveSizeInBits().getFixedValue(), 8 * arch.vector_bytes);
    if (!fills_register) continue;
    if (auto steps = steps_of(sum); steps.size() > 1) sums.push_back(std::move(steps));
  }
  if (std::cmp_less_equal(sums.size() + kAmpleRegisters, arch.vector_registers)) return;
  for (const auto& steps : sums) {
    for (llvm::Instruction* step : steps) pin(*step);
  }
}

}  // namespace kiln::cpu
