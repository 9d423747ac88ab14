#include "targets/gpu/c/operations.h"

#include <bit>

#include "support/containers.h"
#include "support/error.h"

namespace kiln::gpu {
namespace {

Text infix(const Text& a, std::string_view symbol, const Text& b, Binding binding) {
  // Readers cannot be expected to know how C ranks bits against sums and comparisons.
  const bool is_obscure = binding == Binding::Bits || binding == Binding::Shift;
  const auto tighter = static_cast<Binding>(static_cast<int>(binding) + 1);
  return {fmt::format("{} {} {}", a.as(is_obscure ? Binding::Unary : binding), symbol,
                      b.as(is_obscure ? Binding::Unary : tighter)),
          binding};
}

Text prefix(std::string_view symbol, const Text& operand) {
  const bool would_join = symbol == "-" && operand.text.starts_with('-');
  return {fmt::format("{}{}", symbol, operand.as(would_join ? Binding::Primary : Binding::Unary)),
          Binding::Unary};
}

Text call(const std::string& name, const std::vector<Text>& operands) {
  return {fmt::format("{}({})", name, fmt::join(map(operands, &Text::text), ", "))};
}

class Operation {
 public:
  Operation(const Expr& node, int lanes, const std::vector<Text>& operands, Dialect& dialect)
      : node_(node), type_{node->operands.back().dtype(), lanes}, x_(operands), dialect_(dialect) {}

  Text text(bool may_overflow) {
    switch (node_->op) {
      case Op::Cast: return cast_to(node_.dtype());
      case Op::Bitcast: return {dialect_.bitcast(node_.dtype(), type_.element, x_[0].as(Binding::Unary))};
      case Op::Eq: return infix(x_[0], "==", x_[1], Binding::Equality);
      case Op::Ne: return infix(x_[0], "!=", x_[1], Binding::Equality);
      case Op::Lt: return infix(x_[0], "<", x_[1], Binding::Order);
      case Op::Le: return infix(x_[0], "<=", x_[1], Binding::Order);
      case Op::Select:
      case Op::IfThenElse:
        return {fmt::format("{} ? {} : {}", x_[0].as(Binding::Or), x_[1].as(Binding::Or), x_[2].text),
                Binding::Choice};
      default: break;
    }
    if (type_.element == DType::Bool) return logical();
    if (is_float(type_.element)) return real();
    // C widens what is narrower than an int, and leaves the overflow of signed types undefined.
    const Text result = integral(may_overflow || size_of(type_.element) < 4);
    return size_of(type_.element) < 4 ? as_type(type_.element, result) : result;
  }

 private:
  Text as_type(DType dtype, const Text& value) { return prefix("(" + dialect_.type({dtype}) + ")", value); }

  /// A call of a function of `a`, `b` and so on, which is defined for this type.
  Text helper(std::string_view name, DType result, const std::string& value) {
    const std::string type = dialect_.type(type_);
    std::string parameters = type + " a";
    for (size_t i = 1; i < x_.size(); ++i) parameters += fmt::format(", {} {}", type, "abc"[i]);
    const std::string full_name = fmt::format("{}_{}", name, to_string(type_.element)) +
                                  (type_.lanes > 1 ? fmt::format("x{}", type_.lanes) : "");
    return call(dialect_.define(dialect_.type({result, type_.lanes}), full_name, parameters, value), x_);
  }
  Text helper(const std::string& value) { return helper(traits(node_->op).name, type_.element, value); }

  Text cast_to(DType to) {
    if (is_float(to) && is_float(type_.element)) {
      return {dialect_.convert({to, type_.lanes}, type_.element, x_[0].as(Binding::Unary), false),
              Binding::Unary};
    }
    if (to == DType::Bool) return infix(x_[0], "!=", {"0"}, Binding::Equality);
    if (!is_float(type_.element)) return as_type(to, x_[0]);
    const auto extreme = [&](DType dtype, Scalar value) {
      return constant_text(cast(dtype, make_const(to, value)), dialect_).text;
    };
    return helper(fmt::format("{}_from", to_string(to)), to,
                  fmt::format("a != a ? 0 : a >= {} ? {} : a <= {} ? {} : ({})a",
                              extreme(type_.element, highest_value(to)), extreme(to, highest_value(to)),
                              extreme(type_.element, lowest_value(to)), extreme(to, lowest_value(to)),
                              dialect_.type({to})));
  }

  Text logical() const {
    if (node_->op == Op::Not) return prefix("!", x_[0]);
    if (node_->op == Op::Xor) {
      return infix({x_[0].as(Binding::Unary)}, "!=", {x_[1].as(Binding::Unary)}, Binding::Equality);
    }
    if (node_->op == Op::And || node_->op == Op::Min) return infix(x_[0], "&&", x_[1], Binding::And);
    return infix({x_[0].as(Binding::Equality)}, "||", {x_[1].as(Binding::Equality)}, Binding::Or);
  }

  Text real() {
    const auto library = [&](std::string_view name) { return call(dialect_.math(name, type_.element), x_); };
    switch (node_->op) {
      case Op::Add: return infix(x_[0], "+", x_[1], Binding::Sum);
      case Op::Sub: return infix(x_[0], "-", x_[1], Binding::Sum);
      case Op::Mul: return infix(x_[0], "*", x_[1], Binding::Product);
      case Op::Div: return infix(x_[0], "/", x_[1], Binding::Product);
      case Op::Neg: return prefix("-", x_[0]);
      case Op::Fma:
        // OpenCL's compilers fuse this where that is fast. Their `fma` must be exact even where it is not.
        return dialect_.has_vector_arithmetic() ? helper("multiply_add", type_.element, "a * b + c")
                                                : library("fma");
      case Op::Min: return helper("a < b || a != a ? a : b");
      case Op::Max: return helper("a > b || a != a ? a : b");
      case Op::Sigmoid:
        // Below -80 the two are the same, and exp(-a) overflows while the result is not yet zero.
        return helper(fmt::format("a < -80.0f ? {0}(a) : 1.0f / (1.0f + {0}(-a))",
                                  dialect_.math("exp", type_.element)));
      case Op::Rem: return library("fmod");
      case Op::Abs: return library("fabs");
      case Op::Round: return library("rint");
      default: return library(traits(node_->op).name);
    }
  }

  /// An integer operation that wraps round on overflow. C promises that only for unsigned types.
  Text wrapping(const Text& a, std::string_view symbol, const Text& b, Binding binding, bool may_overflow) {
    if (!may_overflow) return infix(a, symbol, b, binding);
    const DType bits = size_of(type_.element) == 8 ? DType::U64 : DType::U32;
    const Text result =
        infix(as_type(bits, a), symbol, binding == Binding::Shift ? b : as_type(bits, b), binding);
    return size_of(type_.element) < 4 ? result : as_type(type_.element, result);
  }

  /// A quotient by zero is 0, and its remainder is the dividend. A divisor of -1 is kept from C too, since it
  /// overflows on the least value.
  Text division(bool floors, bool wants_quotient) {
    const int64_t divisor = node_->operands[1].as_int().value_or(0);
    floors = floors && is_signed(type_.element);
    if (divisor > 0 && floors && std::has_single_bit(static_cast<uint64_t>(divisor))) {
      return wants_quotient
                 ? infix(x_[0], ">>", {std::to_string(std::countr_zero(static_cast<uint64_t>(divisor)))},
                         Binding::Shift)
                 : infix(x_[0], "&", constant_text(node_->operands[1] - 1, dialect_), Binding::Bits);
    }
    if (divisor > 0 && !floors) return infix(x_[0], wants_quotient ? "/" : "%", x_[1], Binding::Product);
    std::string value = wants_quotient ? "a / b" : "a % b";
    if (floors) {
      value += fmt::format(" + (a % b != 0 && (a < 0) != (b < 0) ? {} : 0)", wants_quotient ? "-1" : "b");
    }
    if (is_signed(type_.element)) {
      const Text negated = wrapping({"0"}, "-", {"a"}, Binding::Sum, true);
      value = fmt::format("b == -1 ? {} : {}", wants_quotient ? negated.text : "0", value);
    }
    return helper(fmt::format("b == 0 ? {} : {}", wants_quotient ? "0" : "a", value));
  }

  Text integral(bool may_overflow) {
    const auto count = [&] {
      return infix(x_[1], "&", {std::to_string(8 * size_of(type_.element) - 1)}, Binding::Bits);
    };
    switch (node_->op) {
      case Op::Add: return wrapping(x_[0], "+", x_[1], Binding::Sum, may_overflow);
      case Op::Sub: return wrapping(x_[0], "-", x_[1], Binding::Sum, may_overflow);
      case Op::Mul: return wrapping(x_[0], "*", x_[1], Binding::Product, may_overflow);
      case Op::Neg: return wrapping({"0"}, "-", x_[0], Binding::Sum, may_overflow);
      case Op::Abs:
        return helper(fmt::format("a < 0 ? {} : a", wrapping({"0"}, "-", {"a"}, Binding::Sum, true).text));
      case Op::Min: return helper("a < b ? a : b");
      case Op::Max: return helper("a > b ? a : b");
      case Op::Div: return division(false, true);
      case Op::Rem: return division(false, false);
      case Op::FloorDiv: return division(true, true);
      case Op::FloorMod: return division(true, false);
      case Op::And: return infix(x_[0], "&", x_[1], Binding::Bits);
      case Op::Or: return infix(x_[0], "|", x_[1], Binding::Bits);
      case Op::Xor: return infix(x_[0], "^", x_[1], Binding::Bits);
      case Op::Not: return prefix("~", x_[0]);
      case Op::Shl: return wrapping(x_[0], "<<", count(), Binding::Shift, true);
      case Op::Shr: return infix(x_[0], ">>", count(), Binding::Shift);
      default: KILN_UNREACHABLE();
    }
  }

  const Expr& node_;
  /// Of the operands.
  Type type_;
  const std::vector<Text>& x_;
  Dialect& dialect_;
};

Text signed_text(std::string text) {
  const bool is_negative = text.starts_with('-');
  return {std::move(text), is_negative ? Binding::Unary : Binding::Primary};
}

Text real_text(double value, bool is_double, Dialect& dialect) {
  if (!std::isfinite(value)) {
    const Text special = signed_text((value < 0 ? "-" : "") + dialect.special_float(std::isnan(value)));
    return is_double ? prefix("(" + dialect.type({DType::F64}) + ")", special) : special;
  }
  std::string digits = is_double ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return signed_text(is_double ? digits : digits + "f");
}

}  // namespace

Text constant_text(const Expr& constant, Dialect& dialect) {
  const DType dtype = constant.dtype();
  const Scalar value = constant->value();
  if (dtype == DType::Bool) return {value.bits != 0 ? "true" : "false"};
  if (dtype == DType::F16) {
    const auto bits = static_cast<uint16_t>(reinterpret(value, dtype, DType::U16).bits);
    return {dialect.half_constant(real_text(value.real(), false, dialect).text, bits), Binding::Unary};
  }
  if (is_float(dtype)) return real_text(value.real(), dtype == DType::F64, dialect);
  if (size_of(dtype) < 4) {
    return prefix("(" + dialect.type({dtype}) + ")", signed_text(std::to_string(value.bits)));
  }
  const std::string suffix = size_of(dtype) == 8 ? dialect.long_suffix() : "";
  if (is_unsigned(dtype)) return {fmt::format("{}U{}", static_cast<uint64_t>(value.bits), suffix)};
  // A minus sign is an operator, and the least value has no opposite.
  if (value.bits == lowest_value(dtype).bits) return {fmt::format("({}{} - 1)", value.bits + 1, suffix)};
  return signed_text(fmt::format("{}{}", value.bits, suffix));
}

Text operation_text(const Expr& node, int lanes, const std::vector<Text>& operands, bool may_overflow,
                    Dialect& dialect) {
  return Operation(node, lanes, operands, dialect).text(may_overflow);
}

}  // namespace kiln::gpu
