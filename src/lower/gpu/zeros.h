#pragma once

#include "ir/expr.h"

namespace kiln {

/// Whether every bit of a scalar or a vector is zero, which is the padding that hardware can supply.
inline bool is_all_zeros(const Expr& value) {
  return value->op == Op::Broadcast ? is_all_zeros(value->operands[0])
                                    : is_const(value) && value->value().bits == 0;
}

}  // namespace kiln
