// Expression constructors: the type rules, and the folds that are exact.
#include <algorithm>
#include <cmath>

#include "ir/expr.h"
#include "ir/printer.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

const Constant* as_literal(const Expr& expr) {
  const auto* constant = std::get_if<Constant>(&expr->payload);
  return constant != nullptr && constant->is_literal ? constant : nullptr;
}

/// Gives literals the type of the operands beside them.
void adapt_literals(std::span<Expr> operands) {
  auto model = std::ranges::find_if_not(operands, as_literal);
  if (model == operands.end()) model = std::ranges::max_element(operands, {}, &Expr::dtype);
  const DType dtype = model->dtype();
  for (Expr& operand : operands) operand = adapted(operand, dtype);
}

bool admits(Domain domain, DType dtype) {
  switch (domain) {
    case Domain::Any: return true;
    case Domain::Number: return dtype != DType::Bool;
    case Domain::Integer: return is_integer(dtype);
    case Domain::Float: return is_float(dtype);
    case Domain::Bits: return !is_float(dtype);
  }
  KILN_UNREACHABLE();
}

int common_lanes(const std::vector<Expr>& operands) {
  int lanes = 1;
  for (const Expr& operand : operands) {
    const int own = operand->type.lanes;
    if (own != 1 && lanes != 1 && own != lanes) {
      fail("vectors of {} and {} lanes cannot be combined", lanes, own);
    }
    lanes = std::max(lanes, own);
  }
  return lanes;
}

bool is_uniform(const Expr& expr) { return expr->type.lanes == 1 || expr->op == Op::Broadcast; }
const Expr& one_lane(const Expr& expr) { return expr->op == Op::Broadcast ? expr->operands[0] : expr; }

bool has_value(const Expr& expr, int value) {
  const Expr& scalar = one_lane(expr);
  if (!is_const(scalar)) return false;
  return is_float(scalar.dtype()) ? scalar->value().real() == value : scalar->value().bits == value;
}

/// Identities that hold for every value, NaN and negative zero included.
Expr fold_identity(Op op, const std::vector<Expr>& operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  const bool integers = !is_float(a.dtype());
  switch (op) {
    case Op::Add:
      if (integers && has_value(a, 0)) return b;
      [[fallthrough]];
    case Op::Sub: return integers && has_value(b, 0) ? a : Expr();
    case Op::Mul:
      if (has_value(a, 1) || (integers && has_value(b, 0))) return b;
      return has_value(b, 1) || (integers && has_value(a, 0)) ? a : Expr();
    case Op::Div:
    case Op::FloorDiv: return has_value(b, 1) ? a : Expr();
    case Op::FloorMod: return has_value(b, 1) ? broadcast(int_constant(a.dtype(), 0), a->type.lanes) : Expr();
    case Op::And:
    case Op::Or: {
      const int neutral = op == Op::And ? 1 : 0;
      if (a.dtype() != DType::Bool) return {};
      if (has_value(a, neutral) || has_value(b, 1 - neutral)) return b;
      return has_value(b, neutral) || has_value(a, 1 - neutral) ? a : Expr();
    }
    case Op::Not: return a->op == Op::Not ? a->operands[0] : Expr();
    case Op::Select:
    case Op::IfThenElse:
      if (has_value(a, 1) || equal(operands[1], b)) return operands[1];
      return has_value(a, 0) ? b : Expr();
    default: return {};
  }
}

void check_indices(const Buffer& buffer, const Indices& indices) {
  if (indices.size() != buffer.rank()) {
    fail("'{}' has {} dimensions, but is given {} indices", buffer.name(), buffer.rank(), indices.size());
  }
  for (const Expr& index : indices) {
    if (index.dtype() != DType::I64 && index.dtype() != DType::I32) {
      fail("an index of '{}' is {}, not int64: {}", buffer.name(), to_string(index.dtype()),
           to_string(index));
    }
  }
}

}  // namespace

Expr adapted(const Expr& expr, DType dtype) {
  if (expr.dtype() == dtype || as_literal(expr) == nullptr) return expr;
  const Expr result = cast(dtype, expr);
  return is_float(dtype) || (is_integer(expr.dtype()) && result.as_int() == expr.as_int()) ? result : expr;
}

Expr make(Op op, std::vector<Expr> operands) {
  const OpTraits& opcode = traits(op);
  if (std::cmp_not_equal(operands.size(), opcode.arity)) {
    fail("'{}' takes {} operands, not {}", opcode.name, opcode.arity, operands.size());
  }
  const bool chooses = op == Op::Select || op == Op::IfThenElse;
  if (chooses && operands[0].dtype() != DType::Bool) {
    fail("the condition of '{}' is {}, not bool", opcode.name, to_string(operands[0].dtype()));
  }
  const std::span<Expr> values = std::span(operands).subspan(chooses ? 1 : 0);
  adapt_literals(values);
  const DType dtype = values[0].dtype();
  for (const Expr& value : values) {
    if (value.dtype() == dtype) continue;
    fail("'{}' is given {} and {}; cast one of them", opcode.name, to_string(dtype),
         to_string(value.dtype()));
  }
  if (!admits(opcode.domain, dtype)) fail("'{}' does not take {}", opcode.name, to_string(dtype));

  const Type type{has(op, OpFlag::Compares) ? DType::Bool : dtype, common_lanes(operands)};
  if (type.lanes > 1) {
    if (std::ranges::all_of(operands, is_uniform)) {
      return broadcast(make(op, map(operands, one_lane)), type.lanes);
    }
    // A condition that is the same in all lanes stays a scalar, so that it can be a branch.
    if (chooses) operands[0] = Expr(one_lane(operands[0]));
    for (Expr& value : values) value = broadcast(value, type.lanes);
  }
  if (has(op, OpFlag::WrapsLoad) && !operands[0]->reads_memory) return operands[0];
  if (!chooses && std::ranges::all_of(operands, is_const)) {
    return make_const(type.element,
                      apply(op, dtype, map(operands, [](const Expr& x) { return x->value(); })));
  }
  if (Expr folded = fold_identity(op, operands); folded.defined()) return folded;
  return make_node(op, type, std::move(operands));
}

Expr make_const(DType dtype, Scalar value) { return make_node(Op::Const, {dtype}, {}, Constant{value}); }
Expr constant(DType dtype, double value) {
  return make_const(dtype, convert(Scalar::real(DType::F64, value), DType::F64, dtype));
}
Expr int_constant(DType dtype, int64_t value) {
  return make_const(dtype, convert({value}, DType::I64, dtype));
}

Expr Expr::boolean(bool value) { return make_const(DType::Bool, {value ? 1 : 0}); }
Expr Expr::integer(int64_t value) { return make_node(Op::Const, kIndex, {}, Constant{{value}, true}); }
Expr::Expr(double value)
    : Expr(make_node(Op::Const, {DType::F32}, {}, Constant{Scalar::real(DType::F32, value), true, value})) {}

Expr make_var(std::string name, Type type) {
  return make_node(Op::Var, type, {}, Variable{next_id(), std::move(name)});
}

Expr renamed(const Expr& var, std::string name) {
  Variable variable = var->variable();
  variable.name = std::move(name);
  return make_node(Op::Var, var->type, {}, std::move(variable));
}

Expr dim(std::string name, int64_t min, int64_t max) {
  if (min < 0 || min > max) fail("the dimension '{}' cannot range from {} to {}", name, min, max);
  return make_node(Op::Var, kIndex, {}, Variable{next_id(), std::move(name), true, min, max});
}

Expr cast(DType dtype, const Expr& value) {
  if (is_const(value)) {
    const Constant* literal = as_literal(value);
    if (literal != nullptr && is_float(value.dtype())) return constant(dtype, literal->exact);
    return make_const(dtype, convert(value->value(), value.dtype(), dtype));
  }
  if (value.dtype() == dtype) return value;
  if (value->op == Op::Broadcast) return broadcast(cast(dtype, value->operands[0]), value->type.lanes);
  return make_node(Op::Cast, {dtype, value->type.lanes}, {value});
}

Expr bitcast(DType dtype, const Expr& value) {
  if (size_of(dtype) != size_of(value.dtype()) || dtype == DType::Bool || value.dtype() == DType::Bool) {
    fail("the bits of {} cannot be read as {}", to_string(value.dtype()), to_string(dtype));
  }
  if (value.dtype() == dtype) return value;
  if (is_const(value)) return make_const(dtype, reinterpret(value->value(), value.dtype(), dtype));
  return make_node(Op::Bitcast, {dtype, value->type.lanes}, {value});
}

Expr load(const Buffer& buffer, Indices indices) {
  check_indices(buffer, indices);
  const Type type{buffer.dtype(), common_lanes(indices)};
  return make_node(Op::Load, type, std::move(indices), buffer);
}

Expr ramp(const Expr& base, const Expr& stride, int lanes) {
  std::vector<Expr> operands = {base, stride};
  adapt_literals(operands);
  if (operands[0]->type != operands[1]->type || base->type.lanes != 1 || !is_integer(base.dtype()) ||
      lanes < 1) {
    fail("a ramp takes two scalars of one integer type, and at least one lane");
  }
  if (lanes == 1 || is_int(stride, 0)) return broadcast(operands[0], lanes);
  const Type type{operands[0].dtype(), lanes};
  return make_node(Op::Ramp, type, std::move(operands));
}

Expr broadcast(const Expr& value, int lanes) {
  if (value->type.lanes == lanes) return value;
  if (value->type.lanes != 1 || lanes < 1) {
    fail("{} cannot be broadcast to {} lanes", to_string(value->type), lanes);
  }
  return make_node(Op::Broadcast, {value.dtype(), lanes}, {value});
}

Expr dot(const Expr& left, const Expr& right, const Expr& sums) {
  const auto is_factor = [&](const Expr& factor) {
    const DType dtype = factor.dtype();
    return is_float(sums.dtype()) ? dtype == DType::BF16 || dtype == DType::U16
                                  : is_integer(dtype) && size_of(dtype) <= 2;
  };
  if ((sums.dtype() != DType::I32 && sums.dtype() != DType::F32) || !is_factor(left) || !is_factor(right) ||
      right->type.lanes != left->type.lanes * sums->type.lanes) {
    fail(
        "'dot' takes n factors, n more for each sum, and the sums: int32 for integers of up to 16 bits, and "
        "float32 for bfloat16");
  }
  return make_node(Op::Dot, sums->type, {left, right, sums});
}

Expr prefetch(const Buffer& buffer, Indices indices, int cache_level) {
  check_indices(buffer, indices);
  if (cache_level < 1 || cache_level > 3) {
    fail("a prefetch goes to cache level 1, 2 or 3, not {}", cache_level);
  }
  return make_node(Op::Prefetch, kBool, std::move(indices), PrefetchHint{buffer, cache_level});
}

Expr barrier() { return make_node(Op::Barrier, kBool, {}); }

Expr await_copies(int64_t lag) {
  if (lag < 0 || lag >= kMostStages) fail("await_copies takes a lag from 0 to {}", kMostStages - 1);
  return make_node(Op::AwaitCopies, kBool, {int_constant(DType::I64, lag)});
}

Expr shuffle(const Expr& value, const Expr& lane) {
  if (lane->type.lanes != 1 || !is_integer(lane.dtype())) fail("a shuffle's lane is one integer");
  return make_node(Op::Shuffle, value->type, {value, lane});
}

Expr mma(const Expr& a, const Expr& b, const Expr& sums) {
  const bool takes_halves =
      (a.dtype() == DType::F16 || a.dtype() == DType::BF16 || a.dtype() == DType::U16) &&
      b.dtype() == a.dtype() && sums.dtype() == DType::F32;
  const bool takes_bytes = (a.dtype() == DType::U8 || a.dtype() == DType::I8) && b.dtype() == DType::I8 &&
                           sums.dtype() == DType::I32;
  const int lanes = 16 / size_of(a.dtype());
  if (!(takes_halves || takes_bytes) || a->type.lanes != lanes || b->type.lanes != lanes / 2 ||
      sums->type.lanes != 4) {
    fail(
        "'mma' takes float16x8, float16x4 and float32x4; the same with bfloat16; or uint8x16 or int8x16, "
        "int8x8 and int32x4");
  }
  return make_node(Op::Mma, sums->type, {a, b, sums});
}

Expr call(std::shared_ptr<const Intrinsic> intrinsic, std::vector<Expr> origins) {
  return make_node(Op::Call, kBool, std::move(origins), std::move(intrinsic));
}

Expr with_operands(const Expr& expr, std::vector<Expr> operands) {
  switch (expr->op) {
    case Op::Load: return load(expr->buffer(), std::move(operands));
    case Op::Cast: return cast(expr.dtype(), operands[0]);
    case Op::Bitcast: return bitcast(expr.dtype(), operands[0]);
    case Op::Shuffle: return shuffle(operands[0], operands[1]);
    case Op::Ramp: return ramp(operands[0], operands[1], expr->type.lanes);
    case Op::Broadcast: return broadcast(operands[0], expr->type.lanes);
    default:
      if (traits(expr->op).arity > 0) return make(expr->op, std::move(operands));
      return make_node(expr->op, expr->type, std::move(operands), expr->payload);
  }
}

}  // namespace kiln
