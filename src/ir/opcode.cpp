#include "ir/opcode.h"

#include <array>

namespace kiln {
namespace {

using enum Domain;

// In the order of the enumeration. Symbols and their precedence are Python's.
constexpr auto kOps = std::to_array<OpInfo>({
    {"const"},
    {"var"},
    {"load"},
    {"cast"},
    {"bitcast"},
    {"add", 2, Number, "+", 5},
    {"sub", 2, Number, "-", 5},
    {"mul", 2, Number, "*", 6},
    {"div", 2, Number, "/", 6},
    {"rem", 2, Number},
    {"floordiv", 2, Integer, "//", 6},
    {"floormod", 2, Integer, "%", 6},
    {"min", 2, Any},
    {"max", 2, Any},
    {"neg", 1, Number},
    {"abs", 1, Number},
    {"fma", 3, Float},
    {"eq", 2, Any, "==", 3},
    {"ne", 2, Any, "!=", 3},
    {"lt", 2, Any, "<", 3},
    {"le", 2, Any, "<=", 3},
    {"and", 2, Bits, "and", 2},
    {"or", 2, Bits, "or", 1},
    {"xor", 2, Bits},
    {"not", 1, Bits},
    {"shl", 2, Integer, "<<", 4},
    {"shr", 2, Integer, ">>", 4},
    {"select", 3},
    {"if_then_else", 3},
    {"floor", 1, Float},
    {"ceil", 1, Float},
    {"round", 1, Float},
    {"sqrt", 1, Float},
    {"exp", 1, Float},
    {"log", 1, Float},
    {"tanh", 1, Float},
    {"erf", 1, Float},
    {"sigmoid", 1, Float},
    {"sin", 1, Float},
    {"cos", 1, Float},
    {"pow", 2, Float},
    {"ramp"},
    {"broadcast"},
    {"async", 1},
    {"shuffle"},
    {"load_matrix", 1, Float},
    {"load_matrix_transposed", 1, Float},
    {"mma"},
    {"reduction"},
    {"call"},
    {"prefetch"},
    {"barrier"},
});
static_assert(kOps.size() == static_cast<size_t>(Op::Barrier) + 1);

std::optional<Op> find_by(std::string_view OpInfo::* field, std::string_view text) {
  for (size_t i = 0; i < kOps.size(); ++i) {
    if (!text.empty() && kOps[i].*field == text) return static_cast<Op>(i);
  }
  return std::nullopt;
}

}  // namespace

const OpInfo& info(Op op) { return kOps[static_cast<size_t>(op)]; }
std::optional<Op> find_op(std::string_view name) { return find_by(&OpInfo::name, name); }
std::optional<Op> find_infix_op(std::string_view symbol) { return find_by(&OpInfo::infix, symbol); }

}  // namespace kiln
