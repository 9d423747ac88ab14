// emulate-types keeps bfloat16, the smaller floats and the integers of fewer than 8 bits as their bits, in
// uint16 or uint8, parameters included. Whatever only moves them is then exact. Anything else decodes to
// float32 or int32, computes, and encodes. So no code generator knows these types.
//
//   y[i] = x[i] * s[0]   =>   y[i] = encode(decode(x[i]) * decode(s[0]))
#include <cmath>
#include <limits>

#include "ir/traverse.h"
#include "lower/emulate_types.h"
#include "lower/passes.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/float_format.h"

namespace kiln {
namespace {

using Beyond = FloatFormat::Beyond;

// Of float32.
constexpr int kFractionBits = 23;
constexpr int kBias = 127;
constexpr int kSignPosition = 31;
constexpr int32_t kMagnitudeMask = std::numeric_limits<int32_t>::max();
constexpr int32_t kInfinityBits = 0x7f800000;
constexpr int32_t kNaNBits = 0x7fc00000;
/// 2^-127, which is subnormal.
constexpr int32_t kLeastPowerBits = 1 << (kFractionBits - 1);

Expr int32(int64_t value) { return int_constant(DType::I32, value); }

/// `bits` is an int32.
Expr decode_float(const FloatFormat& format, const Expr& bits) {
  const int dropped = kFractionBits - format.fraction_bits;
  if (format.is_power_of_two()) {
    const Expr number = max(bits << dropped, kLeastPowerBits);
    return bitcast(DType::F32, select(bits == format.nan_code(), kNaNBits, number));
  }
  if (format.bias == kBias) return bitcast(DType::F32, bits << dropped);

  const Expr code = bits & ((1 << format.code_bits()) - 1);
  const Expr normal = (code << dropped) + ((kBias - format.bias) << kFractionBits);
  const Expr subnormal = cast(DType::F32, code) * std::exp2(format.least_exponent() - format.fraction_bits);
  Expr magnitude = select(code < (1 << format.fraction_bits), bitcast(DType::I32, subnormal), normal);
  if (format.beyond != Beyond::Nothing) {
    const Expr is_nan = format.beyond == Beyond::NaNForNegativeZero ? bits == format.nan_code()
                                                                    : code > format.largest_code();
    magnitude = select(is_nan, kNaNBits, magnitude);
  }
  if (format.beyond == Beyond::Infinity) {
    magnitude = select(code == format.overflow_code(), kInfinityBits, magnitude);
  }
  return bitcast(DType::F32, magnitude | (bits >> format.code_bits() << kSignPosition));
}

/// From a float32 to an int32.
Expr encode_float(const FloatFormat& format, const Expr& value) {
  const int dropped = kFractionBits - format.fraction_bits;
  const int32_t half = 1 << (dropped - 1);
  const Expr bits = bitcast(DType::I32, value);
  const Expr magnitude = bits & kMagnitudeMask;
  if (format.is_power_of_two()) {
    const Expr code = select(bits < kLeastPowerBits * 3 / 2, 0, (min(bits, kInfinityBits) + half) >> dropped);
    return select(bits > 0, code, format.nan_code());
  }

  // Just under a half is added to an even number, and a half to an odd one.
  Expr code = (magnitude + (half - 1) + ((magnitude >> dropped) & 1)) >> dropped;
  if (format.bias != kBias) {
    const Expr size = bitcast(DType::F32, magnitude);
    const Expr subnormal = round(size * std::exp2(format.fraction_bits - format.least_exponent()));
    const Expr normal = min(code - ((kBias - format.bias) << format.fraction_bits), format.overflow_code());
    code = select(size < std::exp2(format.least_exponent()), cast(DType::I32, subnormal), normal);
  }
  code = select(magnitude > kInfinityBits, int32(format.nan_code()), code);
  const Expr with_sign = code | ((bits >> kSignPosition) & (1 << format.code_bits()));
  return format.beyond == Beyond::NaNForNegativeZero ? select(code == 0, 0, with_sign) : with_sign;
}

/// The value that `bits` stand for, as a float32 or an int32. That of another type is itself.
Expr decode(DType dtype, const Expr& bits) {
  if (!is_emulated(dtype)) return bits;
  const Expr wide = cast(DType::I32, bits);
  if (is_float(dtype)) return decode_float(float_format(dtype), wide);
  const int spare = 32 - traits(dtype).bits;
  return is_signed(dtype) ? wide << spare >> spare : wide & ((1 << traits(dtype).bits) - 1);
}

/// What a cast to `dtype` gives, as bits if that is emulated.
Expr encode(DType dtype, const Expr& value) {
  if (!is_emulated(dtype)) return cast(dtype, value);
  if (is_float(dtype)) {
    return cast(storage_type(dtype), encode_float(float_format(dtype), cast(DType::F32, value)));
  }
  Expr whole = cast(DType::I32, value);
  if (is_float(value.dtype())) whole = min(max(whole, lowest_value(dtype).bits), highest_value(dtype).bits);
  return cast(storage_type(dtype), whole & ((1 << traits(dtype).bits) - 1));
}

DType as_stored(DType dtype) { return is_emulated(dtype) ? storage_type(dtype) : dtype; }

Buffer as_stored(const Buffer& buffer) {
  if (!is_emulated(buffer.dtype())) return buffer;
  return edited(buffer, [](TensorNode& node) { node.dtype = storage_type(node.dtype); });
}

bool has_emulated_type(const Expr& expr) { return is_emulated(expr.dtype()); }

/// `operands` are those of `node`, as they are stored.
Expr compute(const Expr& node, std::vector<Expr> operands) {
  const DType dtype = node->operands[0].dtype();
  for (Expr& operand : operands) operand = decode(dtype, operand);
  if (node->op == Op::Cast) return encode(node.dtype(), operands[0]);
  if (node->op == Op::Shl || node->op == Op::Shr) operands[1] = operands[1] & (traits(dtype).bits - 1);
  return encode(node.dtype(), make(node->op, std::move(operands)));
}

Expr emulate(const Expr& node, ExprRewrite recurse) {
  const DType stored = as_stored(node.dtype());
  if (node->op == Op::Prefetch) {
    const int level = std::get<PrefetchHint>(node->payload).cache_level;
    return prefetch(as_stored(node->buffer()), map(node->operands, recurse), level);
  }
  if (!has_emulated_type(node) && std::ranges::none_of(node->operands, has_emulated_type)) {
    return map_operands(node, recurse);
  }
  std::vector<Expr> operands = map(node->operands, recurse);
  switch (node->op) {
    case Op::Const: return bitcast(stored, node);
    case Op::Var: return make_node(Op::Var, {stored, node->type.lanes}, {}, node->payload);
    case Op::Load: return load(as_stored(node->buffer()), std::move(operands));
    case Op::Bitcast: return bitcast(stored, operands[0]);
    case Op::Cast: return compute(node, std::move(operands));
    case Op::Dot:
      // A dot of floats takes uint16 as the bits of bfloat16.
      for (const size_t side : {0, 1}) {
        const DType factor = node->operands[side].dtype();
        if (is_integer(factor) && is_emulated(factor))
          operands[side] = cast(DType::I8, decode(factor, operands[side]));
      }
      return dot(operands[0], operands[1], operands[2]);
    case Op::Ramp: {
      const auto [base, stride] =
          std::pair(decode(node.dtype(), operands[0]), decode(node.dtype(), operands[1]));
      return encode(node.dtype(), ramp(base, stride, node->type.lanes));
    }
    default:
      const bool computes = has(node->op, OpFlag::Lanewise) && !has(node->op, OpFlag::Passes);
      return computes ? compute(node, std::move(operands)) : with_operands(node, std::move(operands));
  }
}

bool mentions_emulated_type(const Function& function) {
  bool found = std::ranges::any_of(function.parameters(), is_emulated, &Buffer::dtype);
  walk_exprs(function.body, [&](const Expr& expr) { found |= has_emulated_type(expr); });
  return found;
}

/// Equal expressions must share one expansion, or comparing them later would take exponential time.
Expr expand_sharing(const Expr& expr, ExprMap<Expr>& expansions) {
  return rewrite_top_down(expr, [&](const Expr& node, ExprRewrite recurse) {
    const Expr result = emulate(node, recurse);
    return identical(result, node) ? node : expansions.try_emplace(node, result).first->second;
  });
}

}  // namespace

Expr with_types_emulated(const Expr& expr) {
  ExprMap<Expr> expansions;
  return expand_sharing(expr, expansions);
}

Function emulate_types(const Function& function) {
  if (!mentions_emulated_type(function)) return function;
  ExprMap<Expr> expansions;
  const auto expand = [&](const Expr& expr) { return expand_sharing(expr, expansions); };
  const auto retype = [](const Buffer& buffer) { return as_stored(buffer); };
  const Stmt body = rewrite(lower_blocks(function).body, [&](const Stmt& given) -> Stmt {
    Stmt stmt = map_own_exprs(given, expand);
    if (const auto* let = stmt.as<Let>()) return Let{expand(let->var), let->value};
    if (const auto* store = stmt.as<Store>()) {
      return Store{retype(store->buffer), store->indices, store->value, store->mask};
    }
    return stmt;
  });
  return {function.name, map(function.inputs, retype), map(function.outputs, retype),
          map_allocations(body, retype)};
}

}  // namespace kiln
