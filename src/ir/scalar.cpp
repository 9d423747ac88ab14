#include "ir/scalar.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "support/dtype.h"
#include "support/float_format.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int bit_width(DType dtype) { return dtype == DType::Bool ? 1 : traits(dtype).bits; }

bool has_format(DType dtype) { return is_float(dtype) && size_of(dtype) <= 2; }

template <typename T>
bool holds(Op comparison, T a, T b) {
  switch (comparison) {
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    default: return a <= b;
  }
}

double apply_real(Op op, double a, double b, double c) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Min: return a < b || std::isnan(a) ? a : b;
    case Op::Max: return a > b || std::isnan(a) ? a : b;
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Fma: return a * b + c;
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Pow: return std::pow(a, b);
    default: KILN_UNREACHABLE();
  }
}

int64_t apply_integer(Op op, DType dtype, int64_t a, int64_t b) {
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  const bool signs = is_signed(dtype);
  const auto truncated_quotient = [&]() -> int64_t {
    if (b == 0) return 0;
    if (!signs) return static_cast<int64_t>(ua / ub);
    return b == -1 ? wrapping_mul(a, -1) : a / b;
  };
  const auto remainder = [&] {
    return static_cast<int64_t>(ua - static_cast<uint64_t>(truncated_quotient()) * ub);
  };
  const uint64_t shift = ub & (bit_width(dtype) - 1);
  switch (op) {
    case Op::Add: return wrapping_add(a, b);
    case Op::Sub: return static_cast<int64_t>(ua - ub);
    case Op::Mul: return wrapping_mul(a, b);
    case Op::Div: return truncated_quotient();
    case Op::Rem: return remainder();
    case Op::FloorDiv: return signs ? floor_div(a, b) : truncated_quotient();
    case Op::FloorMod: return signs ? floor_mod(a, b) : remainder();
    case Op::Min: return (signs ? a < b : ua < ub) ? a : b;
    case Op::Max: return (signs ? a > b : ua > ub) ? a : b;
    case Op::Neg: return wrapping_mul(a, -1);
    case Op::Abs: return signs && a < 0 ? wrapping_mul(a, -1) : a;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return ~a;
    case Op::Shl: return static_cast<int64_t>(ua << shift);
    case Op::Shr: return signs ? a >> shift : static_cast<int64_t>(ua >> shift);
    default: KILN_UNREACHABLE();
  }
}

Scalar saturate(double value, DType to) {
  if (std::isnan(value)) return {0};
  if (value >= std::ldexp(1.0, bit_width(to) - (is_signed(to) ? 1 : 0))) return highest_value(to);
  if (value <= static_cast<double>(lowest_value(to).bits)) return lowest_value(to);
  return {is_signed(to) ? static_cast<int64_t>(value) : static_cast<int64_t>(static_cast<uint64_t>(value))};
}

}  // namespace

Scalar Scalar::integer(DType dtype, int64_t value) {
  if (dtype == DType::I64) return {value};
  const int spare = 64 - bit_width(dtype);
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return {is_signed(dtype) ? static_cast<int64_t>(high) >> spare : static_cast<int64_t>(high >> spare)};
}

Scalar Scalar::real(DType dtype, double value) {
  // Kernels reach an emulated type by way of float32.
  if (dtype == DType::F32 || is_emulated(dtype)) value = static_cast<float>(value);
  if (has_format(dtype)) {
    const FloatFormat format = float_format(dtype);
    value = format.decode(format.encode(value));
  }
  return {std::bit_cast<int64_t>(value)};
}

Scalar lowest_value(DType dtype) {
  if (dtype == DType::F8E8M0) return Scalar::real(dtype, float_format(dtype).decode(0));
  if (is_float(dtype)) return Scalar::real(dtype, -highest_value(dtype).real());
  return {is_signed(dtype) ? ~highest_value(dtype).bits : 0};
}

Scalar highest_value(DType dtype) {
  if (has_format(dtype) && float_format(dtype).beyond != FloatFormat::Beyond::Infinity) {
    return Scalar::real(dtype, float_format(dtype).largest());
  }
  if (is_float(dtype)) return Scalar::real(dtype, kInfinity);
  return {static_cast<int64_t>(~uint64_t{0} >> (64 - bit_width(dtype) + (is_signed(dtype) ? 1 : 0)))};
}

Scalar convert(Scalar value, DType from, DType to) {
  if (to == DType::Bool) return {(is_float(from) ? value.real() != 0 : value.bits != 0) ? 1 : 0};
  if (is_float(from)) return is_float(to) ? Scalar::real(to, value.real()) : saturate(value.real(), to);
  if (!is_float(to)) return Scalar::integer(to, value.bits);
  // Going through a double would round twice.
  const auto widen = [&](auto integer) {
    return to == DType::F32 || is_emulated(to) ? static_cast<float>(integer) : static_cast<double>(integer);
  };
  return Scalar::real(to, from == DType::U64 ? widen(static_cast<uint64_t>(value.bits)) : widen(value.bits));
}

Scalar reinterpret(Scalar value, DType from, DType to) {
  std::array<std::byte, 8> bytes{};
  write_scalar(from, bytes.data(), value);
  return read_scalar(to, bytes.data());
}

Scalar apply(Op op, DType dtype, std::span<const Scalar> operands) {
  const Scalar a = operands.front();
  const Scalar b = operands[operands.size() > 1 ? 1 : 0];
  if (has(op, OpFlag::Compares)) {
    if (is_float(dtype)) return {holds(op, a.real(), b.real()) ? 1 : 0};
    if (dtype == DType::U64) return {holds<uint64_t>(op, a.bits, b.bits) ? 1 : 0};
    return {holds(op, a.bits, b.bits) ? 1 : 0};
  }
  if (is_float(dtype)) return Scalar::real(dtype, apply_real(op, a.real(), b.real(), operands.back().real()));
  return Scalar::integer(dtype, apply_integer(op, dtype, a.bits, b.bits));
}

static_assert(std::endian::native == std::endian::little);

Scalar read_scalar(DType dtype, const std::byte* address) {
  int64_t bits = 0;
  std::memcpy(&bits, address, size_of(dtype));
  if (has_format(dtype))
    return Scalar::real(DType::F64, float_format(dtype).decode(static_cast<int32_t>(bits)));
  switch (dtype) {
    case DType::Bool: return {bits != 0 ? 1 : 0};
    case DType::F32: return Scalar::real(DType::F64, std::bit_cast<float>(static_cast<uint32_t>(bits)));
    case DType::F64: return {bits};
    default: return Scalar::integer(dtype, bits);
  }
}

void write_scalar(DType dtype, std::byte* address, Scalar value) {
  int64_t bits = value.bits;
  if (has_format(dtype)) bits = float_format(dtype).encode(value.real());
  if (traits(dtype).bits < 8) bits &= (1 << traits(dtype).bits) - 1;
  if (dtype == DType::F32) bits = std::bit_cast<uint32_t>(static_cast<float>(value.real()));
  std::memcpy(address, &bits, size_of(dtype));
}

}  // namespace kiln
