#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln {

// clang-format off
enum class Op : uint8_t {
  Const, Var, Load, Cast, Bitcast,
  Add, Sub, Mul, Div, Rem, FloorDiv, FloorMod, Min, Max, Neg, Abs, Fma,
  Eq, Ne, Lt, Le, And, Or, Xor, Not, Shl, Shr,
  Select, IfThenElse,
  Floor, Ceil, Round, Sqrt, Exp, Log, Tanh, Erf, Sigmoid, Sin, Cos, Pow,
  Ramp, Broadcast,
  Async, Shuffle, LoadMatrix, LoadMatrixTransposed, Mma,
  Reduction, Call, Prefetch, Barrier,
};
// clang-format on

/// The element types that an opcode takes.
enum class Domain : uint8_t { Any, Number, Integer, Float, Bits };

struct OpInfo {
  std::string_view name;
  /// How many operands it takes; 0 for an opcode with a constructor of its own.
  int arity = 0;
  Domain domain = Domain::Any;
  std::string_view infix;
  int precedence = 0;
};

const OpInfo& info(Op op);
std::optional<Op> find_op(std::string_view name);
std::optional<Op> find_infix_op(std::string_view symbol);

constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Le; }

/// The threads of a warp evaluate it together, so all of them must reach it.
constexpr bool is_collective(Op op) { return op >= Op::Shuffle && op <= Op::Mma; }
/// Far dearer than a multiplication, so not worth computing twice.
constexpr bool is_expensive(Op op) {
  return (op >= Op::Sqrt && op <= Op::Pow) || op == Op::Div || op == Op::Rem;
}

}  // namespace kiln
