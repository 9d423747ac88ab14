// Emits the opcode `dot`, in which each lane adds a few products of narrow factors to its sum:
//
//     sums[lane] += left[0] * right[depth * lane] + ... + left[depth - 1] * right[depth * lane + depth - 1]
#include "targets/cpu/llvm/dot_emitter.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/KnownBits.h>

#include <map>
#include "support/containers.h"
#include "support/dtype.h"

namespace kiln::cpu {
namespace {

namespace intrinsics = llvm::Intrinsic;

unsigned lanes_of(const llvm::Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

// x86's instructions, for registers of 16, 32 and 64 bytes.
using Forms = std::array<intrinsics::ID, 3>;
constexpr Forms kPairsOfBytes = {intrinsics::x86_ssse3_pmadd_ub_sw_128, intrinsics::x86_avx2_pmadd_ub_sw,
                                 intrinsics::x86_avx512_pmaddubs_w_512};
constexpr Forms kPairsOfWords = {intrinsics::x86_sse2_pmadd_wd, intrinsics::x86_avx2_pmadd_wd,
                                 intrinsics::x86_avx512_pmaddw_d_512};
constexpr Forms kFoursOfBytes = {intrinsics::x86_avx512_vpdpbusd_128, intrinsics::x86_avx512_vpdpbusd_256,
                                 intrinsics::x86_avx512_vpdpbusd_512};

/// A pair of products of a byte and four bits is at most 2 * 128 * 15, and 16 bits hold so many of those.
constexpr int kMostSmallPairs = 8;
constexpr int kSmallBits = 4;

bool has_few_bits(const llvm::Value* codes, int bits, const llvm::Module& module) {
  return std::cmp_less_equal(llvm::computeKnownBits(codes, module.getDataLayout()).countMaxActiveBits(),
                             bits);
}

llvm::IntrinsicInst* as_call_of(const Forms& forms, llvm::Value* value) {
  auto* const call = llvm::dyn_cast<llvm::IntrinsicInst>(value);
  return call != nullptr && contains(forms, call->getIntrinsicID()) ? call : nullptr;
}

class DotEmitter {
 public:
  DotEmitter(llvm::IRBuilder<>& b, const Machine& machine, const Expr& dot,
             llvm::ArrayRef<llvm::Value*> operands)
      : b_(b),
        machine_(machine),
        left_type_(dot->operands[0].dtype()),
        right_type_(dot->operands[1].dtype()),
        sums_type_(dot.dtype()),
        left_(operands[0]),
        right_(operands[1]),
        sums_(operands[2]) {}

  llvm::Value* emit() {
    if (!sums_->getType()->isVectorTy() || !left_->getType()->isVectorTy()) return by_steps();
    const auto& rows = machine_.info.dot_instructions;
    const auto row = std::ranges::find_if(rows, [&](const DotInstruction& own) { return is_exact(own); });
    if (row == rows.end()) return by_steps();
    const unsigned lanes = lanes_of(sums_);
    sums_ = resized(sums_, row->columns);
    right_ = resized(right_, row->columns * row->depth);
    left_ = b_.CreateVectorSplat(row->columns, b_.CreateBitCast(left_, b_.getInt32Ty()));
    return resized(by_instruction(*row), lanes);
  }

 private:
  /// Whether the instruction fits these operands and cannot saturate. x86's pmaddubsw can, so it is used only
  /// where LLVM proves that the right factor is small.
  bool is_exact(const DotInstruction& row) const {
    if (row.rows > 1 || row.sums != sums_type_ || std::cmp_not_equal(row.depth, lanes_of(left_)) ||
        std::cmp_less(row.columns, lanes_of(sums_))) {
      return false;
    }
    if (is_float(sums_type_)) return true;
    if (row.left != left_type_) return false;
    if (is_emulated(row.right)) {
      return right_type_ == storage_type(row.right) &&
             has_few_bits(right_, traits(row.right).bits, *b_.GetInsertBlock()->getModule());
    }
    return row.right == right_type_ &&
           (row.largest_right == 0 ||
            llvm::computeConstantRange(right_, /*ForSigned=*/false).getUnsignedMax().ule(row.largest_right));
  }

  llvm::Value* resized(llvm::Value* vector, unsigned lanes) {
    const unsigned kept = std::min(lanes, lanes_of(vector));
    return b_.CreateShuffleVector(vector, llvm::createSequentialMask(0, kept, lanes - kept));
  }

  /// The bits of a whole register, as lanes of `element`.
  llvm::Value* as(llvm::Type* element, llvm::Value* bits) {
    const unsigned lanes = 8 * machine_.arch.vector_bytes / element->getScalarSizeInBits();
    return b_.CreateBitCast(bits, llvm::FixedVectorType::get(element, lanes));
  }

  llvm::Value* call_x86(const Forms& forms, llvm::ArrayRef<llvm::Value*> operands) {
    return b_.CreateIntrinsic(forms.at(machine_.arch.vector_bytes / 32), {}, operands);
  }

  llvm::Value* add_pairs_x86(llvm::Value* a, llvm::Value* b) {
    return b_.CreateAdd(sums_, call_x86(kPairsOfWords, {a, b}));
  }

  llvm::Value* by_instruction(const DotInstruction& row) {
    if (machine_.arch.family == runtime::CpuFamily::Arm) return on_arm(row);
    if (is_float(row.sums)) {
      return b_.CreateIntrinsic(intrinsics::x86_avx512bf16_dpbf16ps_512, {},
                                {sums_, as(b_.getBFloatTy(), left_), as(b_.getBFloatTy(), right_)});
    }
    if (row.left == DType::I16) {
      llvm::Value* const left = as(b_.getInt16Ty(), left_);
      return add_pairs_x86(left, b_.CreateSExt(right_, left->getType()));
    }
    if (is_emulated(row.right) || row.largest_right > 0) {
      llvm::Value* const pairs = call_x86(kPairsOfBytes, {right_, as(b_.getInt8Ty(), left_)});
      return add_pairs_x86(pairs, llvm::ConstantInt::get(pairs->getType(), 1));
    }
    // The unsigned bytes come first.
    std::array factors = {left_, as(b_.getInt32Ty(), right_)};
    if (is_signed(row.left)) std::swap(factors[0], factors[1]);
    return call_x86(kFoursOfBytes, {sums_, factors[0], factors[1]});
  }

  llvm::Value* on_arm(const DotInstruction& row) {
    if (row.left == DType::I16) {
      // Widening multiplications of each half, and one pairwise addition.
      llvm::Type* const wide = llvm::FixedVectorType::get(b_.getInt32Ty(), lanes_of(right_));
      llvm::Value* const products =
          b_.CreateMul(b_.CreateSExt(as(b_.getInt16Ty(), left_), wide), b_.CreateSExt(right_, wide));
      const auto half = [&](unsigned first) {
        return b_.CreateShuffleVector(products, llvm::createSequentialMask(first, row.columns, 0));
      };
      return b_.CreateAdd(
          sums_, b_.CreateBinaryIntrinsic(intrinsics::aarch64_neon_addp, half(0), half(row.columns)));
    }
    llvm::Type* const element = is_float(row.sums) ? b_.getBFloatTy() : b_.getInt8Ty();
    llvm::Value* const right = as(element, right_);
    return b_.CreateIntrinsic(
        is_float(row.sums) ? intrinsics::aarch64_neon_bfdot : intrinsics::aarch64_neon_sdot,
        {sums_->getType(), right->getType()}, {sums_, right, as(element, left_)});
  }

  /// A scalar, as a vector of one lane.
  llvm::Value* as_vector(llvm::Value* value) {
    return value->getType()->isVectorTy() ? value : b_.CreateVectorSplat(1, value);
  }

  llvm::Value* widened(llvm::Value* factors, DType dtype) {
    llvm::Type* const words = factors->getType()->getWithNewType(b_.getInt32Ty());
    llvm::Value* const whole = b_.CreateIntCast(factors, words, is_signed(dtype));
    return is_float(sums_type_)
               ? b_.CreateBitCast(b_.CreateShl(whole, 16), words->getWithNewType(b_.getFloatTy()))
               : whole;
  }

  llvm::Value* by_steps() {
    llvm::Value* const left = widened(as_vector(left_), left_type_);
    llvm::Value* const right = widened(as_vector(right_), right_type_);
    llvm::Value* sums = as_vector(sums_);
    const unsigned depth = lanes_of(left);
    for (unsigned step = 0; step < depth; ++step) {
      llvm::Value* const a = b_.CreateShuffleVector(left, llvm::createStrideMask(step, 0, lanes_of(sums)));
      llvm::Value* const b =
          b_.CreateShuffleVector(right, llvm::createStrideMask(step, depth, lanes_of(sums)));
      sums = is_float(sums_type_) ? b_.CreateFAdd(sums, b_.CreateFMul(a, b))
                                  : b_.CreateAdd(sums, b_.CreateMul(a, b));
    }
    return b_.CreateBitCast(sums, sums_->getType());
  }

  llvm::IRBuilder<>& b_;
  const Machine& machine_;
  DType left_type_;
  DType right_type_;
  DType sums_type_;
  llvm::Value* left_;
  llvm::Value* right_;
  llvm::Value* sums_;
};

}  // namespace

llvm::Value* emit_dot(llvm::IRBuilder<>& b, const Machine& machine, const Expr& dot,
                      llvm::ArrayRef<llvm::Value*> operands) {
  return DotEmitter(b, machine, dot, operands).emit();
}

void join_small_dots(llvm::Function& function) {
  // How many pairs of bytes' products each vector of 16-bit numbers adds up.
  std::map<const llvm::Value*, int> pairs;
  const auto pairs_in = [&](llvm::Value* widened) {
    const llvm::IntrinsicInst* const call = as_call_of(kPairsOfWords, widened);
    const auto found =
        call != nullptr && call->hasOneUse() ? pairs.find(call->getArgOperand(0)) : pairs.end();
    return found != pairs.end() ? found->second : kMostSmallPairs;
  };
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    const llvm::IntrinsicInst* const pair = as_call_of(kPairsOfBytes, &instruction);
    if (pair != nullptr && has_few_bits(pair->getArgOperand(0), kSmallBits, *function.getParent()))
      pairs[pair] = 1;
    if (instruction.getOpcode() != llvm::Instruction::Add) continue;
    const int count = pairs_in(instruction.getOperand(0)) + pairs_in(instruction.getOperand(1));
    if (count > kMostSmallPairs) continue;
    auto* const first = llvm::cast<llvm::IntrinsicInst>(instruction.getOperand(0));
    auto* const second = llvm::cast<llvm::IntrinsicInst>(instruction.getOperand(1));
    llvm::Value* const sum =
        llvm::IRBuilder<>(&instruction).CreateAdd(first->getArgOperand(0), second->getArgOperand(0));
    pairs[sum] = count;
    first->moveBefore(&instruction);
    first->setArgOperand(0, sum);
    instruction.replaceAllUsesWith(first);
    instruction.eraseFromParent();
    second->eraseFromParent();
  }
}

}  // namespace kiln::cpu
