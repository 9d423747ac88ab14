#include "targets/opencl/value_range.h"

#include <bit>
#include <cmath>

namespace kiln::opencl {
namespace {

Range negative(Range a) { return {-a.max, -a.min}; }

/// From minus the largest magnitude to plus it.
Range either_sign(Range a) { return hull(a, negative(a)); }

Range range_of_constant(const Expr& constant) {
  if (!is_float(constant.dtype())) return Range::point(constant->value().bits);
  const double value = constant->value().real();
  if (!(std::abs(value) < 0x1p62)) return {};
  return {static_cast<int64_t>(std::floor(value)), static_cast<int64_t>(std::ceil(value))};
}

Range range_of_extreme(Op op, Range a, Range b) {
  if (op == Op::Min) return {std::min(a.min, b.min), std::min(a.max, b.max)};
  return {std::max(a.min, b.min), std::max(a.max, b.max)};
}

Range range_of_bits(Op op, Range a, Range b) {
  if (op == Op::And && (a.min >= 0 || b.min >= 0)) {
    return {0, std::min(a.min >= 0 ? a.max : b.max, b.min >= 0 ? b.max : a.max)};
  }
  const Range both = either_sign(hull(a, b));
  if (!both.is_finite()) return {};
  const auto ones = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(both.max) + 1) - 1);
  return Range::of(a.min >= 0 && b.min >= 0 ? 0 : -__int128{ones} - 1, ones);
}

/// A quotient by zero is 0, and such a remainder is the dividend.
Range range_of_division(Op op, Range a, Range b) {
  const bool is_quotient = op == Op::Div || op == Op::FloorDiv;
  if (b.min <= 0) return is_quotient ? either_sign(a) : either_sign(hull(a, b));
  if (is_quotient) {
    if (!a.is_finite()) return {};
    return {a.min >= 0 ? a.min / b.max : a.min / b.min - 1, std::max<int64_t>(a.max, 0) / b.min};
  }
  if (!b.has_max()) return {};
  return {op == Op::FloorMod || a.min >= 0 ? 0 : 1 - b.max, b.max - 1};
}

/// As if the type had no ends.
Range range_of_arithmetic(const Expr& node, std::span<const Range> x) {
  if (has(node->op, OpFlag::Divides)) return range_of_division(node->op, x[0], x[1]);
  switch (node->op) {
    case Op::Add: return x[0] + x[1];
    case Op::Sub: return x[0] + negative(x[1]);
    case Op::Mul: return x[0] * x[1];
    case Op::Neg: return negative(x[0]);
    case Op::Abs: return {0, either_sign(x[0]).max};
    case Op::Not: return negative(x[0]) + Range::point(-1);
    case Op::And:
    case Op::Or:
    case Op::Xor: return range_of_bits(node->op, x[0], x[1]);
    case Op::Shl:
    case Op::Shr: {
      if (x[1].min < 0 || x[1].max > 31) return {};
      const Range factor = {int64_t{1} << x[1].min, int64_t{1} << x[1].max};
      return node->op == Op::Shl ? x[0] * factor : range_of_division(Op::FloorDiv, x[0], factor);
    }
    case Op::Ramp: return x[0] + x[1] * Range{0, node->type.lanes - 1};
    default: return {};
  }
}

Range unwrapped_range(const Expr& node, std::span<const Range> x) {
  const DType dtype = node.dtype();
  switch (node->op) {
    case Op::Const: return range_of_constant(node);
    case Op::Var: return is_dim(node) ? Range{node->variable().min, node->variable().max} : Range{};
    case Op::Select:
    case Op::IfThenElse: return hull(x[1], x[2]);
    case Op::Min:
    case Op::Max: return dtype == DType::U64 ? hull(x[0], x[1]) : range_of_extreme(node->op, x[0], x[1]);
    case Op::Broadcast:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return x[0];
    case Op::Cast:
      if (is_float(dtype) || dtype == DType::Bool) return {};
      // NaN gives 0.
      return is_float(node->operands[0].dtype()) ? hull(x[0], Range::point(0)) : x[0];
    default: return is_integer(dtype) && dtype != DType::U64 ? range_of_arithmetic(node, x) : Range{};
  }
}

}  // namespace

Range range_of(DType dtype) {
  if (is_float(dtype) || size_of(dtype) == 8) return {};
  return {lowest_value(dtype).bits, highest_value(dtype).bits};
}

Range range_of(const Expr& node, std::span<const Range> operands) {
  const Range range = unwrapped_range(node, operands);
  const Range whole = range_of(node.dtype());
  // What may leave its type may wrap round to anything. Only an operand that is picked keeps a bound on one
  // side.
  const bool picks = node->op == Op::Min || node->op == Op::Max || is_float(node.dtype());
  const bool stays = range.is_finite() && whole.min <= range.min && range.max <= whole.max;
  return picks || stays ? range : whole;
}

}  // namespace kiln::opencl
