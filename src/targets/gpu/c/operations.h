#pragma once

#include "targets/gpu/c/dialect.h"

namespace kiln::gpu {

/// C's levels of precedence, from the loosest.
enum class Binding : uint8_t { Choice, Or, And, Bits, Equality, Order, Shift, Sum, Product, Unary, Primary };

/// An expression in C.
struct Text {
  std::string text;
  Binding binding = Binding::Primary;

  /// In parentheses, if it binds less tightly than this.
  std::string as(Binding least) const { return binding < least ? "(" + text + ")" : text; }
};

// Each opcode's meaning in C, where a plain operator would overflow, trap or lose a NaN.

Text constant_text(const Expr& constant, Dialect& dialect);
/// `node` applied to these operands, which have `lanes` lanes. Unless it `may_overflow`, it is index
/// arithmetic.
Text operation_text(const Expr& node, int lanes, const std::vector<Text>& operands, bool may_overflow,
                    Dialect& dialect);

}  // namespace kiln::gpu
