// Arithmetic. Each opcode must mean what ir/scalar.cpp says.
#include "targets/cpu/llvm/expr_emitter.h"

#include <llvm/IR/Module.h>

#include <bit>
#include <cmath>

#include "support/containers.h"
#include "support/error.h"
#include "targets/cpu/llvm/dot_emitter.h"

namespace kiln::cpu {
namespace {

llvm::Intrinsic::ID intrinsic_for(Op op) {
  switch (op) {
    case Op::Abs: return llvm::Intrinsic::fabs;
    case Op::Fma: return llvm::Intrinsic::fmuladd;
    case Op::Floor: return llvm::Intrinsic::floor;
    case Op::Ceil: return llvm::Intrinsic::ceil;
    case Op::Round: return llvm::Intrinsic::nearbyint;
    case Op::Sqrt: return llvm::Intrinsic::sqrt;
    case Op::Exp: return llvm::Intrinsic::exp;
    case Op::Log: return llvm::Intrinsic::log;
    case Op::Sin: return llvm::Intrinsic::sin;
    case Op::Cos: return llvm::Intrinsic::cos;
    case Op::Pow: return llvm::Intrinsic::pow;
    default: KILN_UNREACHABLE();
  }
}

std::optional<int64_t> uniform_int(const Expr& expr) {
  return (expr->op == Op::Broadcast ? expr->operands[0] : expr).as_int();
}

bool is_number(llvm::Value* value) {
  return llvm::isa<llvm::Constant>(value) && !llvm::cast<llvm::Constant>(value)->isNaN();
}

}  // namespace

llvm::Type* ExprEmitter::type_of(Type type) const {
  llvm::Type* element = b_.getIntNTy(type.element == DType::Bool ? 1 : 8 * size_of(type.element));
  if (type.element == DType::F16) element = b_.getHalfTy();
  if (type.element == DType::F32) element = b_.getFloatTy();
  if (type.element == DType::F64) element = b_.getDoubleTy();
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

llvm::Type* ExprEmitter::stored_type_of(Type type) const {
  return type_of({type.element == DType::Bool ? DType::U8 : type.element, type.lanes});
}

llvm::Value* ExprEmitter::emit(const Expr& expr) {
  emitted_.clear();
  return value(expr);
}

llvm::Value* ExprEmitter::value(const Expr& expr) {
  if (expr->op == Op::Var) return vars_.at(expr->variable().id);
  if (const auto found = emitted_.find(expr); found != emitted_.end()) return found->second;
  llvm::Value* const result = compute(expr);
  return emitted_[expr] = result;
}

llvm::Value* ExprEmitter::compute(const Expr& expr) {
  const std::vector<Expr>& operands = expr->operands;
  const Type type = expr->type;
  if (expr->op == Op::Load) return load(expr);
  if (expr->op == Op::IfThenElse &&
      (operands[1]->reads_memory || operands[2]->reads_memory || calls_library(operands[2]))) {
    return choose_lazily(expr);
  }

  const std::vector<llvm::Value*> x = map(operands, [&](const Expr& operand) { return value(operand); });
  switch (expr->op) {
    case Op::Const:
      if (is_float(type.element)) return llvm::ConstantFP::get(type_of(type), expr->value().real());
      return llvm::ConstantInt::get(type_of(type), expr->value().bits, is_signed(type.element));
    case Op::Cast: return convert(x[0], operands[0]->type, type);
    case Op::Bitcast: return b_.CreateBitCast(x[0], type_of(type));
    case Op::Select:
    case Op::IfThenElse: return b_.CreateSelect(x[0], x[1], x[2]);
    case Op::Broadcast: return b_.CreateVectorSplat(type.lanes, x[0]);
    case Op::Ramp: {
      llvm::Value* const steps =
          b_.CreateMul(b_.CreateStepVector(type_of(type)), b_.CreateVectorSplat(type.lanes, x[1]));
      return b_.CreateAdd(b_.CreateVectorSplat(type.lanes, x[0]), steps);
    }
    case Op::Prefetch: {
      const int locality = 4 - std::get<PrefetchHint>(expr->payload).cache_level;
      llvm::Value* const address =
          b_.CreateGEP(stored_type_of({expr->buffer().dtype()}), address_of(expr->buffer()), x[0]);
      return b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                                {address, b_.getInt32(0), b_.getInt32(locality), b_.getInt32(1)});
    }
    case Op::Dot: return emit_dot(b_, machine_, expr, x);
    case Op::Async: return x[0];
    case Op::Shuffle:
    case Op::LoadMatrix:
    case Op::LoadMatrixTransposed:
    case Op::Mma:
    case Op::AwaitCopies:
    case Op::Barrier: fail("a CPU kernel cannot hold a {}", traits(expr->op).name);
    default:
      return is_float(operands[0].dtype()) ? float_operation(expr->op, x)
                                           : integer_operation(expr, x.front(), x.back());
  }
}

llvm::Value* ExprEmitter::convert(llvm::Value* x, Type from, Type to) {
  llvm::Type* const result = type_of(to);
  llvm::Value* const zero = llvm::Constant::getNullValue(x->getType());
  if (to.element == DType::Bool) {
    return is_float(from.element) ? b_.CreateFCmpUNE(x, zero) : b_.CreateICmpNE(x, zero);
  }
  if (!is_float(from.element)) {
    if (!is_float(to.element)) return b_.CreateIntCast(x, result, is_signed(from.element));
    return is_signed(from.element) ? b_.CreateSIToFP(x, result) : b_.CreateUIToFP(x, result);
  }
  if (is_float(to.element)) return b_.CreateFPCast(x, result);

  // LLVM's own saturating conversion goes lane by lane.
  const bool signs = is_signed(to.element);
  const double limit = std::ldexp(1.0, 8 * size_of(to.element) - (signs ? 1 : 0));
  const auto real = [&](double value) { return llvm::ConstantFP::get(x->getType(), value); };
  const auto integer = [&](Scalar value) { return llvm::ConstantInt::get(result, value.bits, signs); };
  llvm::Value* truncated = signs ? b_.CreateFPToSI(x, result) : b_.CreateFPToUI(x, result);
  truncated =
      b_.CreateSelect(b_.CreateFCmpOGE(x, real(limit)), integer(highest_value(to.element)), truncated);
  truncated = b_.CreateSelect(b_.CreateFCmpOLE(x, real(signs ? -limit : 0)),
                              integer(lowest_value(to.element)), truncated);
  return b_.CreateSelect(b_.CreateFCmpUNO(x, x), integer({0}), truncated);
}

llvm::Value* ExprEmitter::call_per_lane(llvm::StringRef name, llvm::Value* x) {
  const auto function =
      b_.GetInsertBlock()->getModule()->getOrInsertFunction(name, b_.getDoubleTy(), b_.getDoubleTy());
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  if (vector == nullptr) return b_.CreateCall(function, {x});
  llvm::Value* result = x;
  for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
    result =
        b_.CreateInsertElement(result, b_.CreateCall(function, {b_.CreateExtractElement(x, lane)}), lane);
  }
  return result;
}

llvm::Value* ExprEmitter::float_operation(Op op, llvm::ArrayRef<llvm::Value*> x) {
  llvm::Value* a = x.front();
  llvm::Value* b = x.back();
  switch (op) {
    case Op::Add: return b_.CreateFAdd(a, b);
    case Op::Sub: return b_.CreateFSub(a, b);
    case Op::Mul: return b_.CreateFMul(a, b);
    case Op::Div: return b_.CreateFDiv(a, b);
    case Op::Rem: return b_.CreateFRem(a, b);
    case Op::Neg: return b_.CreateFNeg(a);
    case Op::Eq: return b_.CreateFCmpOEQ(a, b);
    case Op::Ne: return b_.CreateFCmpUNE(a, b);
    case Op::Lt: return b_.CreateFCmpOLT(a, b);
    case Op::Le: return b_.CreateFCmpOLE(a, b);
    case Op::Min:
    case Op::Max: {
      // This select is one x86 instruction, and passes on a NaN in `b`, but not one in `a`.
      if (is_number(b)) std::swap(a, b);
      if (is_number(a)) {
        return b_.CreateSelect(op == Op::Min ? b_.CreateFCmpOLT(a, b) : b_.CreateFCmpOGT(a, b), a, b);
      }
      llvm::Value* const result = op == Op::Min ? b_.CreateMinimum(a, b) : b_.CreateMaximum(a, b);
      // Ordering the two zeros would take several more.
      if (auto* call = llvm::dyn_cast<llvm::Instruction>(result)) call->setHasNoSignedZeros(true);
      return result;
    }
    // Only float64 gets this far: lower-math has taken the others.
    case Op::Tanh: return call_per_lane("tanh", a);
    case Op::Erf: return call_per_lane("erf", a);
    case Op::Sigmoid: {
      llvm::Value* const one = llvm::ConstantFP::get(a->getType(), 1.0);
      return b_.CreateFDiv(one, b_.CreateFAdd(one, float_operation(Op::Exp, {b_.CreateFNeg(a)})));
    }
    default: return b_.CreateIntrinsic(intrinsic_for(op), {a->getType()}, x);
  }
}

llvm::Value* ExprEmitter::divide(Op op, DType dtype, llvm::Value* a, llvm::Value* b,
                                 std::optional<int64_t> known_divisor) {
  const auto number = [&](int64_t value) { return llvm::ConstantInt::getSigned(a->getType(), value); };
  const bool floors = is_signed(dtype) && has(op, OpFlag::Floors);
  const bool wants_quotient = op == Op::Div || op == Op::FloorDiv;
  llvm::Value* quotient = nullptr;
  if (floors && known_divisor > 0 && std::has_single_bit(static_cast<uint64_t>(*known_divisor))) {
    if (!wants_quotient) return b_.CreateAnd(a, number(*known_divisor - 1));
    quotient = b_.CreateAShr(a, std::countr_zero(static_cast<uint64_t>(*known_divisor)));
  } else if (floors && known_divisor > 0) {
    // For negative a, floor(a / b) is ~(~a / b).
    llvm::Value* const sign = b_.CreateAShr(a, 8 * size_of(dtype) - 1);
    quotient = b_.CreateXor(b_.CreateUDiv(b_.CreateXor(a, sign), b), sign);
  } else {
    // The processor traps on a divisor of 0, and may on -1. For both, the quotient is a * b.
    llvm::Value* traps = b_.CreateICmpEQ(b, number(0));
    if (is_signed(dtype)) traps = b_.CreateOr(traps, b_.CreateICmpEQ(b, number(-1)));
    llvm::Value* const safe = b_.CreateSelect(traps, number(1), b);
    quotient = b_.CreateSelect(traps, b_.CreateMul(a, b),
                               is_signed(dtype) ? b_.CreateSDiv(a, safe) : b_.CreateUDiv(a, safe));
    if (floors) {
      llvm::Value* const is_inexact = b_.CreateICmpNE(b_.CreateSRem(a, safe), number(0));
      llvm::Value* const rounded_up =
          b_.CreateAnd(is_inexact, b_.CreateICmpSLT(b_.CreateXor(a, b), number(0)));
      quotient = b_.CreateSub(quotient, b_.CreateZExt(rounded_up, a->getType()));
    }
  }
  return wants_quotient ? quotient : b_.CreateSub(a, b_.CreateMul(quotient, b));
}

llvm::Value* ExprEmitter::integer_operation(const Expr& expr, llvm::Value* a, llvm::Value* b) {
  const DType dtype = expr->operands[0].dtype();
  const bool signs = is_signed(dtype);
  const auto shift_count = [&] { return b_.CreateAnd(b, 8 * size_of(dtype) - 1); };
  switch (expr->op) {
    case Op::Add: return b_.CreateAdd(a, b);
    case Op::Sub: return b_.CreateSub(a, b);
    case Op::Mul: return b_.CreateMul(a, b);
    case Op::Neg: return b_.CreateNeg(a);
    case Op::Abs: return signs ? b_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, a, b_.getFalse()) : a;
    case Op::Min:
      return b_.CreateBinaryIntrinsic(signs ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, a, b);
    case Op::Max:
      return b_.CreateBinaryIntrinsic(signs ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, a, b);
    case Op::Eq: return b_.CreateICmpEQ(a, b);
    case Op::Ne: return b_.CreateICmpNE(a, b);
    case Op::Lt: return signs ? b_.CreateICmpSLT(a, b) : b_.CreateICmpULT(a, b);
    case Op::Le: return signs ? b_.CreateICmpSLE(a, b) : b_.CreateICmpULE(a, b);
    case Op::And: return b_.CreateAnd(a, b);
    case Op::Or: return b_.CreateOr(a, b);
    case Op::Xor: return b_.CreateXor(a, b);
    case Op::Not: return b_.CreateNot(a);
    case Op::Shl: return b_.CreateShl(a, shift_count());
    case Op::Shr: return signs ? b_.CreateAShr(a, shift_count()) : b_.CreateLShr(a, shift_count());
    default: return divide(expr->op, dtype, a, b, uniform_int(expr->operands.at(1)));
  }
}

}  // namespace kiln::cpu
