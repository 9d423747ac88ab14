// Loads and stores, and the branches and masks that keep them from running where they must not.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>

#include <llvm/IR/Module.h>
#include "ir/traverse.h"
#include "support/error.h"
#include "targets/cpu/llvm/expr_emitter.h"
#include "targets/cpu/small_codes.h"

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

/// Looks up a table of 256 bytes without a gather. The table fills four of AVX-512's registers. Permutations
/// find each lane's word in it, and a shift finds the byte.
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

void ExprEmitter::load_columns(const std::vector<Expr>& loads) {
  const Buffer& buffer = loads[0]->buffer();
  const std::vector<Expr>& ramp = loads[0]->operands[0]->operands;
  const auto count = static_cast<unsigned>(loads.size());
  const auto lanes = static_cast<unsigned>(loads[0]->type.lanes);
  llvm::Value* address = element_address(buffer, emit(ramp[0]));
  llvm::Value* const stride = emit(ramp[1]);
  std::vector<llvm::Value*> vectors;
  for (unsigned i = 0; i < count; ++i) {
    std::vector<llvm::Value*> rows;
    while (rows.size() < lanes / count) {
      rows.push_back(b_.CreateAlignedLoad(stored_type_of({buffer.dtype(), static_cast<int>(count)}), address,
                                          alignment_of(buffer)));
      address = b_.CreateGEP(stored_type_of({buffer.dtype()}), address, stride);
    }
    vectors.push_back(rows.size() == 1 ? rows[0] : llvm::concatenateVectors(b_, rows));
  }
  // Parting the even elements from the odd ones, once for each bit of a column's number, sorts them by
  // column.
  for (unsigned parts = 1; parts < count; parts *= 2) {
    std::vector<llvm::Value*> parted;
    for (const unsigned parity : {0, 1}) {
      for (unsigned i = 0; i < count; i += 2) {
        parted.push_back(
            b_.CreateShuffleVector(vectors[i], vectors[i + 1], llvm::createStrideMask(parity, 2, lanes)));
      }
    }
    vectors = std::move(parted);
  }
  for (unsigned i = 0; i < count; ++i) columns_[loads[i]] = vectors[i];
}

void ExprEmitter::drop_columns(const std::vector<Expr>& loads) {
  for (const Expr& load : loads) columns_.erase(load);
}

llvm::Value* ExprEmitter::load(const Expr& expr) {
  if (const auto found = columns_.find(expr); found != columns_.end()) return found->second;
  const Buffer& buffer = expr->buffer();
  KILN_ASSERT(buffer.rank() == 1);
  const Expr& index = expr->operands[0];
  llvm::Value* const stored =
      expr->type.lanes > 1
          ? load_vector(buffer, index)
          : b_.CreateAlignedLoad(stored_type_of(expr->type), element_address(buffer, value(index)),
                                 alignment_of(buffer));
  if (auto* read = llvm::dyn_cast<llvm::LoadInst>(stored); read != nullptr && small_codes_.contains(buffer)) {
    read->setMetadata(
        llvm::LLVMContext::MD_range,
        llvm::MDBuilder(b_.getContext()).createRange(llvm::APInt(8, 0), llvm::APInt(8, kSmallCodes)));
  }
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
  llvm::BasicBlock* const chosen_start = new_block("chosen");
  llvm::BasicBlock* const other_start = new_block("other");
  llvm::BasicBlock* const joined = new_block("joined");
  b_.CreateCondBr(condition, chosen_start, other_start);
  const auto side = [&](llvm::BasicBlock* block, FunctionRef<llvm::Value*()> emit_side) {
    const ExprMap<llvm::Value*> available = emitted_;
    b_.SetInsertPoint(block);
    llvm::Value* const result = emit_side();
    b_.CreateBr(joined);
    emitted_ = available;
    return std::pair(result, b_.GetInsertBlock());
  };
  const auto [chosen, chosen_end] = side(chosen_start, if_true);
  const auto [other, other_end] = side(other_start, if_false);
  b_.SetInsertPoint(joined);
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

/// Padding with no branch: where the condition fails, the load is from a constant instead. Neighbouring
/// outputs can then share it.
llvm::Value* ExprEmitter::load_or(llvm::Value* condition, const Expr& element, llvm::Constant* otherwise) {
  llvm::Module& module = *b_.GetInsertBlock()->getModule();
  const auto holds_it = [&](const llvm::GlobalVariable& global) {
    return global.getInitializer() == otherwise;
  };
  const auto found = llvm::find_if(module.globals(), holds_it);
  llvm::GlobalVariable* const padding =
      found != module.global_end() ? &*found
                                   : new llvm::GlobalVariable(module, otherwise->getType(), true,
                                                              llvm::GlobalValue::PrivateLinkage, otherwise);
  llvm::Value* const inside = element_address(element->buffer(), value(element->operands[0]->operands[0]));
  return b_.CreateAlignedLoad(otherwise->getType(), b_.CreateSelect(condition, inside, padding),
                              alignment_of(element->buffer()));
}

/// Emits an IfThenElse whose sides must not both be evaluated, by a branch for a scalar condition and by
/// masks for a vector.
llvm::Value* ExprEmitter::choose_lazily(const Expr& choice) {
  llvm::Value* const condition = value(choice->operands[0]);
  const Expr& if_true = choice->operands[1];
  const Expr& if_false = choice->operands[2];
  if (!condition->getType()->isVectorTy()) {
    const bool pads = if_true->op == Op::Load && is_dense(if_true->operands[0]) &&
                      !if_true->operands[0]->reads_memory && if_true.dtype() != DType::Bool &&
                      mask_ == nullptr && !if_false->reads_memory;
    if (auto* const padding = pads ? llvm::dyn_cast<llvm::Constant>(value(if_false)) : nullptr) {
      return load_or(condition, if_true, padding);
    }
    return branch(condition, [&] { return value(if_true); }, [&] { return value(if_false); });
  }
  const auto side = [&](llvm::Value* mask, const Expr& expr) {
    return expr->reads_memory ? under_mask(mask, has_scalar_load(expr), [&] { return value(expr); })
                              : value(expr);
  };
  llvm::Value* const chosen = side(condition, if_true);
  if (calls_library(if_false)) {
    llvm::Value* const others = b_.CreateNot(condition);
    return branch(
        b_.CreateOrReduce(others), [&] { return b_.CreateSelect(condition, chosen, side(others, if_false)); },
        [&] { return chosen; });
  }
  return b_.CreateSelect(condition, chosen, side(b_.CreateNot(condition), if_false));
}

}  // namespace kiln::cpu
