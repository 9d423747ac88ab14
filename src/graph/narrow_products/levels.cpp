#include "graph/narrow_products/levels.h"

#include "arith/range.h"
#include "graph/stage_tools.h"
#include "support/dtype.h"

namespace kiln {
namespace {

/// Casts, maps and operations on the way from a value down to its code.
constexpr int kDeepest = 24;

Range range_of(DType dtype) { return {lowest_value(dtype).bits, highest_value(dtype).bits}; }

DType integer_type(bool has_sign, int bits) {
  return std::ranges::find_if(kTypes,
                              [&](const TypeTraits& row) {
                                return is_integer(row.dtype) && is_signed(row.dtype) == has_sign &&
                                       row.bits == bits;
                              })
      ->dtype;
}

std::optional<DType> type_of_code(const Expr& value) {
  if (!is_byte_integer(value.dtype())) return std::nullopt;
  if (value->op == Op::Load) return value.dtype();
  if (value->op != Op::And || value.dtype() != DType::U8) return std::nullopt;
  if (is_int(value->operands[1], 3)) return DType::U2;
  return is_int(value->operands[1], 15) ? std::optional(DType::U4) : std::nullopt;
}

/// Whether the type holds every code, and every difference of two.
bool is_wide(DType dtype) { return dtype == DType::I32 || dtype == DType::F16 || dtype == DType::F32; }

Expr as_zero_point(const Expr& zero) {
  if (zero->op == Op::Cast && is_byte_integer(zero->operands[0].dtype()))
    return cast(DType::I32, zero->operands[0]);
  const bool is_whole = is_const(zero) && equal(cast(zero.dtype(), cast(DType::I16, zero)), zero);
  return is_whole ? cast(DType::I32, zero) : zero;
}

std::optional<Levels> match(const Expr& value, const StageList& stages, int depth) {
  if (const auto type = type_of_code(value)) {
    return Levels{value, *type, int_constant(DType::I32, 0), constant(DType::F32, 1)};
  }
  if (depth > kDeepest || !is_wide(value.dtype())) return std::nullopt;
  if (const Stage* map = stages.map_behind(value))
    return match(map->value_at(value->operands), stages, depth + 1);

  const std::vector<Expr>& parts = value->operands;
  const auto inner = [&](size_t i) { return match(parts[i], stages, depth + 1); };
  std::optional<Levels> levels;
  switch (value->op) {
    case Op::Cast:
      if (is_float(parts[0].dtype()) && !is_float(value.dtype())) return std::nullopt;
      levels = inner(0);
      if (levels) levels->rounds_again |= value.dtype() == DType::F16;
      return levels;
    case Op::Sub:
      levels = inner(0);
      if (!levels || !is_int(levels->zero, 0) || !is_true(levels->inside) ||
          !equal(levels->scale, constant(DType::F32, 1))) {
        return std::nullopt;
      }
      levels->zero = as_zero_point(parts[1]);
      return levels;
    case Op::Mul:
      for (const size_t side : {0, 1}) {
        levels = is_float(value.dtype()) ? inner(side) : std::nullopt;
        if (!levels || !is_true(levels->inside)) continue;
        levels->rounds_again |= value.dtype() != DType::F32 || !equal(levels->scale, constant(DType::F32, 1));
        levels->scale = levels->scale * cast(DType::F32, parts[1 - side]);
        return levels;
      }
      return std::nullopt;
    case Op::IfThenElse:
      if (parts[0]->reads_memory || !is_const(parts[2]) || parts[2]->value().bits != 0) return std::nullopt;
      levels = inner(1);
      if (levels) levels->inside = parts[0] & levels->inside;
      return levels;
    default: return std::nullopt;
  }
}

}  // namespace

bool fits_in(DType narrow, DType wide) {
  return range_of(narrow).min >= range_of(wide).min && range_of(narrow).max <= range_of(wide).max;
}

std::optional<int64_t> Levels::reach() const {
  const bool is_widened = zero->op == Op::Cast && is_byte_integer(zero->operands[0].dtype());
  if (zero.dtype() != DType::I32 || (!is_const(zero) && !is_widened)) return std::nullopt;
  const Range zeros = is_widened ? range_of(zero->operands[0].dtype()) : Range::point(zero->value().bits);
  return std::max(range_of(type).max - zeros.min, zeros.max - range_of(type).min);
}

Levels Levels::within(DType wanted) const {
  if (fits_in(type, wanted)) return *this;
  const DType new_type = integer_type(is_signed(wanted), traits(type).bits);
  return shifted(range_of(new_type).min - range_of(type).min, new_type);
}

Levels Levels::shifted(int64_t shift, DType new_type) const {
  Levels moved = *this;
  moved.type = new_type;
  // Bytes wrap round, so the sum is right although the shift itself may not fit.
  const DType bytes = is_signed(new_type) ? DType::I8 : DType::U8;
  moved.code = cast(bytes, code) + cast(bytes, int_constant(DType::I32, shift));
  moved.zero = zero + cast(zero.dtype(), int_constant(DType::I32, shift));
  return moved;
}

std::optional<Levels> match_levels(const Expr& value, const StageList& stages) {
  return match(value, stages, 0);
}

}  // namespace kiln
