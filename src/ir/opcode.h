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
  Ramp, Broadcast, Dot,
  Async, Shuffle, LoadMatrix, LoadMatrixTransposed, Mma,
  Reduction, Call, Prefetch, Barrier, AwaitCopies,
};
// clang-format on

/// The element types that an opcode takes.
enum class Domain : uint8_t { Any, Number, Integer, Float, Bits };

/// What passes ask of an opcode. None may go by the order of the enumeration.
enum class OpFlag : uint8_t {
  /// Each lane of the result follows from the same lane of each operand.
  Lanewise,
  /// It changes a type, or picks an operand, and computes no new number.
  Passes,
  /// Arithmetic that integers have too, and that the host can do on sizes.
  Arithmetic,
  /// The index algebra multiplies it out.
  Polynomial,
  /// The index algebra bounds it by its operands.
  Bounded,
  Divides,
  /// A division or a remainder that rounds down, and not towards zero.
  Floors,
  Compares,
  /// Far dearer than a multiplication, so not worth computing twice.
  Expensive,
  /// Its result is hardly ever exact.
  Transcendental,
  /// A CPU computes it by a polynomial of Kiln's own.
  Approximated,
  /// A huge operand, such as an attention mask's, usually gives an ordinary result.
  TamesLargeValues,
  /// A device with float16 arithmetic does it in that type.
  HasHalfForm,
  /// The threads of a warp evaluate it together, so all of them must reach it.
  Collective,
  /// It takes or gives a thread's fragment of a matrix, which is one value and not so many lanes.
  MovesFragments,
  /// It says how its operand is read from memory, and means nothing for any other operand.
  WrapsLoad,
  /// It runs for its effect, and has no value.
  Statement,
};

struct OpTraits {
  Op op;
  std::string_view name;
  /// How many operands it takes; 0 for an opcode with a constructor of its own.
  int arity = 0;
  Domain domain = Domain::Any;
  /// A bit for each `OpFlag`.
  uint32_t flags = 0;
  std::string_view infix;
  int precedence = 0;
};

const OpTraits& traits(Op op);
std::optional<Op> find_op(std::string_view name);
std::optional<Op> find_infix_op(std::string_view symbol);

inline bool has(Op op, OpFlag flag) { return (traits(op).flags >> static_cast<int>(flag) & 1) != 0; }

}  // namespace kiln
