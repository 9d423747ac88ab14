#include "arith/period.h"

#include <numeric>

#include "ir/traverse.h"

namespace kiln {

int64_t period_along(const Expr& value, const Expr& var) {
  int64_t period = 0;
  search(value, [&](const Expr& node) {
    const bool is_quotient =
        node->op == Op::FloorDiv && equal(node->operands[0], var) && node->operands[1].as_int() > 0;
    if (is_quotient) period = std::gcd(period, node->operands[1].as_int().value());
    if (equal(node, var)) period = 1;
    return !is_quotient;
  });
  return period;
}

}  // namespace kiln
