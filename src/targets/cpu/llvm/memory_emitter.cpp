// Loads and stores, and the branches and masks that keep them from running where they must not.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "ir/traverse.h"
#include "support/error.h"
#include "targets/cpu/llvm/expr_emitter.h"

namespace kiln::cpu {
namespace {

constexpr int kTableBytes = 256;
constexpr int kTableLanes = 16;

bool is_dense(const Expr& index) { return index->op == Op::Ramp && is_int(index->operands[1], 1); }

llvm::Align alignment_of(const Buffer& buffer) { return llvm::Align(size_of(buffer.dtype())); }

/// LLVM turns a select by a constant into a shuffle, which AVX-512 cannot fold into a multiply-add as it
/// can a mask. An empty assembly statement keeps it from seeing the constant.
llvm::Value* hidden(llvm::IRBuilder<>& b, llvm::Value* mask) {
  if (!llvm::isa<llvm::Constant>(mask)) return mask;
  llvm::Type* const bits = b.getIntNTy(mask->getType()->getPrimitiveSizeInBits());
  auto* const identity =
      llvm::InlineAsm::get(llvm::FunctionType::get(bits, {bits}, false), "", "=r,0", false);
  llvm::CallInst* const call = b.CreateCall(identity, {b.CreateBitCast(mask, bits)});
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  return b.CreateBitCast(call, mask->getType());
}

bool has_scalar_load(const Expr& expr) {
  return std::ranges::any_of(loads_of(expr), [](const Expr& load) { return load->type.lanes == 1; });
}

}  // namespace

llvm::Value* ExprEmitter::element_address(const Buffer& buffer, llvm::Value* index) {
  // Not "inbounds": a masked vector may start outside its buffer.
  return b_.CreateGEP(stored_type_of({buffer.dtype()}), address_of(buffer), index);
}

/// A masked access would keep a tile out of registers. This thread's own stack may be accessed whole instead.
bool ExprEmitter::is_register_tile(const Buffer& buffer, const Expr& index) const {
  const auto* slot = llvm::dyn_cast<llvm::AllocaInst>(address_of(buffer));
  const int64_t first = index->operands[0].as_int().value_or(-1);
  return slot != nullptr && first >= 0 &&
         std::cmp_less_equal(first + index->type.lanes, slot->getAllocatedType()->getArrayNumElements());
}

/// The table fills four of AVX-512's registers. Permutations find each lane's word in it, and a shift the
/// byte.
llvm::Value* ExprEmitter::look_up_bytes(const Buffer& table, const Expr& index) {
  llvm::Type* const words = type_of({DType::I32, kTableLanes});
  const auto lanes = static_cast<unsigned>(index->type.lanes);
  llvm::Value* const position =
      b_.CreateShuffleVector(b_.CreateZExtOrTrunc(value(index), type_of({DType::I32, index->type.lanes})),
                             llvm::createSequentialMask(0, lanes, kTableLanes - lanes));
  const auto quarter = [&](int i) {
    return b_.CreateAlignedLoad(words, b_.CreateConstGEP1_64(words, address_of(table), i), llvm::Align(1));
  };
  const auto in_half = [&](int half) {
    return b_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpermi2var_d_512, {},
                              {quarter(2 * half), b_.CreateLShr(position, 2), quarter(2 * half + 1)});
  };
  llvm::Value* const lower = in_half(0);
  llvm::Value* const upper = in_half(1);
  llvm::Value* const word =
      b_.CreateSelect(b_.CreateIsNull(b_.CreateAnd(position, kTableBytes / 2)), lower, upper);
  llvm::Value* const bytes = b_.CreateTrunc(b_.CreateLShr(word, b_.CreateShl(b_.CreateAnd(position, 3), 3)),
                                            type_of({DType::U8, kTableLanes}));
  return b_.CreateShuffleVector(bytes, llvm::createSequentialMask(0, lanes, 0));
}

llvm::Value* ExprEmitter::load_vector(const Buffer& buffer, const Expr& index) {
  llvm::Type* const type = stored_type_of({buffer.dtype(), index->type.lanes});
  const llvm::Align alignment = alignment_of(buffer);
  // Zeros in idle lanes, since stale ones could be subnormal and slow.
  llvm::Value* const zeros = llvm::Constant::getNullValue(type);
  if (is_dense(index)) {
    llvm::Value* const address = element_address(buffer, value(index->operands[0]));
    if (mask_ == nullptr || is_register_tile(buffer, index)) {
      return b_.CreateAlignedLoad(type, address, alignment);
    }
    return b_.CreateMaskedLoad(type, address, alignment, mask_, zeros);
  }
  const bool fits_registers =
      is_int(buffer.shape()[0], kTableBytes) && size_of(buffer.dtype()) == 1 && !buffer->strides;
  if (fits_registers && machine_.arch.vector_bytes == 64 && index->type.lanes <= kTableLanes)
    return look_up_bytes(buffer, index);
  if (index->op != Op::Ramp || mask_ != nullptr) {
    return b_.CreateMaskedGather(type, element_address(buffer, value(index)), alignment, mask_, zeros);
  }
  // Separate loads beat a gather instruction on most processors.
  llvm::Value* result = zeros;
  for (int lane = 0; lane < index->type.lanes; ++lane) {
    llvm::Value* const address =
        element_address(buffer, value(index->operands[0] + index->operands[1] * lane));
    result =
        b_.CreateInsertElement(result, b_.CreateAlignedLoad(type->getScalarType(), address, alignment), lane);
  }
  return result;
}

llvm::Value* ExprEmitter::load(const Expr& expr) {
  const Buffer& buffer = expr->buffer();
  KILN_ASSERT(buffer.rank() == 1);
  const Expr& index = expr->operands[0];
  llvm::Value* const stored =
      expr->type.lanes > 1
          ? load_vector(buffer, index)
          : b_.CreateAlignedLoad(stored_type_of(expr->type), element_address(buffer, value(index)),
                                 alignment_of(buffer));
  return buffer.dtype() == DType::Bool ? b_.CreateIsNotNull(stored) : stored;
}

void ExprEmitter::store_vector(const Buffer& buffer, const Expr& index, llvm::Value* stored) {
  const llvm::Align alignment = alignment_of(buffer);
  if (!is_dense(index)) {
    b_.CreateMaskedScatter(stored, element_address(buffer, value(index)), alignment, mask_);
    return;
  }
  llvm::Value* const address = element_address(buffer, value(index->operands[0]));
  if (mask_ != nullptr && !is_register_tile(buffer, index)) {
    b_.CreateMaskedStore(stored, address, alignment, mask_);
    return;
  }
  if (mask_ != nullptr) {
    llvm::Value* const mask = stored->getType()->getPrimitiveSizeInBits() == 512 ? hidden(b_, mask_) : mask_;
    stored = b_.CreateSelect(mask, stored, b_.CreateAlignedLoad(stored->getType(), address, alignment));
  }
  b_.CreateAlignedStore(stored, address, alignment);
}

void ExprEmitter::emit(const Store& store) {
  KILN_ASSERT(store.buffer.rank() == 1);
  const Expr& index = store.indices[0];
  const auto write = [&]() -> llvm::Value* {
    llvm::Value* const stored = b_.CreateZExtOrBitCast(value(store.value), stored_type_of(store.value->type));
    if (index->type.lanes > 1) {
      store_vector(store.buffer, index, stored);
    } else {
      b_.CreateAlignedStore(stored, element_address(store.buffer, value(index)), alignment_of(store.buffer));
    }
    return nullptr;
  };
  emitted_.clear();
  if (!store.mask.defined()) {
    write();
  } else {
    under_mask(value(store.mask), has_scalar_load(store.value) || has_scalar_load(index), write);
  }
}

void ExprEmitter::store_interleaved(const Buffer& buffer, const Expr& first,
                                    llvm::ArrayRef<llvm::Value*> vectors) {
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(vectors[0]->getType())->getNumElements();
  llvm::Value* const woven = b_.CreateShuffleVector(llvm::concatenateVectors(b_, vectors),
                                                    llvm::createInterleaveMask(lanes, vectors.size()));
  b_.CreateAlignedStore(woven, element_address(buffer, emit(first)), alignment_of(buffer));
}

/// Both sides give a value or neither does. A null `if_false` value stands for zero.
llvm::Value* ExprEmitter::branch(llvm::Value* condition, FunctionRef<llvm::Value*()> if_true,
                                 FunctionRef<llvm::Value*()> if_false) {
  llvm::Function* const function = b_.GetInsertBlock()->getParent();
  const auto new_block = [&](const char* name) {
    return llvm::BasicBlock::Create(b_.getContext(), name, function);
  };
  const std::array blocks = {new_block("chosen"), new_block("other"), new_block("joined")};
  b_.CreateCondBr(condition, blocks[0], blocks[1]);
  const auto side = [&](llvm::BasicBlock* block, FunctionRef<llvm::Value*()> emit_side) {
    const ExprMap<llvm::Value*> available = emitted_;
    b_.SetInsertPoint(block);
    llvm::Value* const result = emit_side();
    b_.CreateBr(blocks[2]);
    emitted_ = available;
    return std::pair(result, b_.GetInsertBlock());
  };
  const auto [chosen, chosen_end] = side(blocks[0], if_true);
  const auto [other, other_end] = side(blocks[1], if_false);
  b_.SetInsertPoint(blocks[2]);
  if (chosen == nullptr) return nullptr;
  llvm::PHINode* const phi = b_.CreatePHI(chosen->getType(), 2);
  phi->addIncoming(chosen, chosen_end);
  phi->addIncoming(other != nullptr ? other : llvm::Constant::getNullValue(chosen->getType()), other_end);
  return phi;
}

/// A scalar load serves all lanes, so if there is one, nothing may run unless some lane is active.
llvm::Value* ExprEmitter::under_mask(llvm::Value* mask, bool loads_scalar,
                                     FunctionRef<llvm::Value*()> emit_masked) {
  const auto nothing = []() -> llvm::Value* { return nullptr; };
  if (!mask->getType()->isVectorTy()) return branch(mask, emit_masked, nothing);
  llvm::Value* const outer = std::exchange(mask_, mask_ == nullptr ? mask : b_.CreateLogicalAnd(mask_, mask));
  const ExprMap<llvm::Value*> available = emitted_;
  const auto* known = llvm::dyn_cast<llvm::Constant>(mask_);
  const bool may_be_idle = known == nullptr || known->isNullValue();
  llvm::Value* const result =
      loads_scalar && may_be_idle ? branch(b_.CreateOrReduce(mask_), emit_masked, nothing) : emit_masked();
  emitted_ = available;
  mask_ = outer;
  return result;
}

llvm::Value* ExprEmitter::choose_lazily(const Expr& choice) {
  llvm::Value* const condition = value(choice->operands[0]);
  const Expr& if_true = choice->operands[1];
  const Expr& if_false = choice->operands[2];
  if (!condition->getType()->isVectorTy()) {
    return branch(condition, [&] { return value(if_true); }, [&] { return value(if_false); });
  }
  const auto side = [&](llvm::Value* mask, const Expr& expr) {
    return expr->reads_memory ? under_mask(mask, has_scalar_load(expr), [&] { return value(expr); })
                              : value(expr);
  };
  llvm::Value* const chosen = side(condition, if_true);
  return b_.CreateSelect(condition, chosen, side(b_.CreateNot(condition), if_false));
}

}  // namespace kiln::cpu
