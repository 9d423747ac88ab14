#include "ir/opcode.h"

#include <algorithm>
#include <array>

namespace kiln {
namespace {

using enum Domain;
using enum OpFlag;

constexpr uint32_t flags(auto... flag) { return ((1U << static_cast<int>(flag)) | ...); }

constexpr uint32_t kBasic = flags(Lanewise, Arithmetic, HasHalfForm);
constexpr uint32_t kSum = kBasic | flags(Polynomial);
constexpr uint32_t kFlooring = flags(Lanewise, Arithmetic, Divides, Floors, Bounded);
constexpr uint32_t kComparison = flags(Lanewise, Compares, HasHalfForm);
constexpr uint32_t kFunction = flags(Lanewise, Expensive, Transcendental);
constexpr uint32_t kApproximation = kFunction | flags(Approximated, TamesLargeValues);

// Symbols and their precedence are Python's.
constexpr auto kOps = std::to_array<OpTraits>({
    {Op::Const, "const"},
    {Op::Var, "var"},
    {Op::Load, "load"},
    {Op::Cast, "cast", 0, Any, flags(Lanewise, Passes)},
    {Op::Bitcast, "bitcast", 0, Any, flags(Lanewise, Passes)},
    {Op::Add, "add", 2, Number, kSum, "+", 5},
    {Op::Sub, "sub", 2, Number, kSum, "-", 5},
    {Op::Mul, "mul", 2, Number, kSum, "*", 6},
    {Op::Div, "div", 2, Number, kBasic | flags(Divides, Expensive), "/", 6},
    {Op::Rem, "rem", 2, Number, flags(Lanewise, Arithmetic, Divides, Expensive)},
    {Op::FloorDiv, "floordiv", 2, Integer, kFlooring, "//", 6},
    {Op::FloorMod, "floormod", 2, Integer, kFlooring, "%", 6},
    {Op::Min, "min", 2, Any, kBasic | flags(Bounded)},
    {Op::Max, "max", 2, Any, kBasic | flags(Bounded)},
    {Op::Neg, "neg", 1, Number, kBasic},
    {Op::Abs, "abs", 1, Number, flags(Lanewise, Arithmetic)},
    {Op::Fma, "fma", 3, Float, flags(Lanewise, HasHalfForm)},
    {Op::Eq, "eq", 2, Any, kComparison, "==", 3},
    {Op::Ne, "ne", 2, Any, kComparison, "!=", 3},
    {Op::Lt, "lt", 2, Any, kComparison, "<", 3},
    {Op::Le, "le", 2, Any, kComparison, "<=", 3},
    {Op::And, "and", 2, Bits, flags(Lanewise), "and", 2},
    {Op::Or, "or", 2, Bits, flags(Lanewise), "or", 1},
    {Op::Xor, "xor", 2, Bits, flags(Lanewise)},
    {Op::Not, "not", 1, Bits, flags(Lanewise)},
    {Op::Shl, "shl", 2, Integer, flags(Lanewise), "<<", 4},
    {Op::Shr, "shr", 2, Integer, flags(Lanewise), ">>", 4},
    {Op::Select, "select", 3, Any, flags(Lanewise, Passes)},
    {Op::IfThenElse, "if_then_else", 3, Any, flags(Lanewise, Passes)},
    {Op::Floor, "floor", 1, Float, flags(Lanewise)},
    {Op::Ceil, "ceil", 1, Float, flags(Lanewise)},
    {Op::Round, "round", 1, Float, flags(Lanewise)},
    {Op::Sqrt, "sqrt", 1, Float, flags(Lanewise, Expensive)},
    {Op::Exp, "exp", 1, Float, kApproximation},
    {Op::Log, "log", 1, Float, kApproximation},
    {Op::Tanh, "tanh", 1, Float, kApproximation},
    {Op::Erf, "erf", 1, Float, kApproximation},
    {Op::Sigmoid, "sigmoid", 1, Float, kApproximation},
    {Op::Sin, "sin", 1, Float, kApproximation},
    {Op::Cos, "cos", 1, Float, kApproximation},
    {Op::Pow, "pow", 2, Float, kFunction},
    {Op::Ramp, "ramp"},
    {Op::Broadcast, "broadcast"},
    {Op::Dot, "dot"},
    {Op::Async, "async", 1, Any, flags(WrapsLoad)},
    {Op::Shuffle, "shuffle", 0, Any, flags(Collective)},
    {Op::LoadMatrix, "load_matrix", 1, Number, flags(Collective, MovesFragments, WrapsLoad)},
    {Op::LoadMatrixTransposed, "load_matrix_transposed", 1, Number,
     flags(Collective, MovesFragments, WrapsLoad)},
    {Op::Mma, "mma", 0, Any, flags(Collective, MovesFragments)},
    {Op::Reduction, "reduction"},
    {Op::Call, "call", 0, Any, flags(Statement)},
    {Op::Prefetch, "prefetch", 0, Any, flags(Statement)},
    {Op::Barrier, "barrier", 0, Any, flags(Statement)},
    {Op::AwaitCopies, "await_copies", 0, Any, flags(Statement)},
});

constexpr bool is_at_its_number(const OpTraits& row) { return &kOps.at(static_cast<size_t>(row.op)) == &row; }
static_assert(std::ranges::all_of(kOps, is_at_its_number));

std::optional<Op> find_by(std::string_view OpTraits::* column, std::string_view text) {
  const auto* const row = std::ranges::find(kOps, text, column);
  return text.empty() || row == kOps.end() ? std::nullopt : std::optional(row->op);
}

}  // namespace

const OpTraits& traits(Op op) { return kOps.at(static_cast<size_t>(op)); }

std::optional<Op> find_op(std::string_view name) { return find_by(&OpTraits::name, name); }
std::optional<Op> find_infix_op(std::string_view symbol) { return find_by(&OpTraits::infix, symbol); }

}  // namespace kiln
