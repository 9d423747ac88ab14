#include "arith/long_sum.h"

#include <span>

namespace kiln {
namespace {

constexpr int kShortChain = 12;

bool adds(const Expr& expr) { return expr->op == Op::Add || expr->op == Op::Sub; }

bool is_long_chain(const Expr& sum) {
  int length = 0;
  for (const Expr* link = &sum; adds(*link) && length <= kShortChain; link = (*link)->operands.data())
    ++length;
  return length > kShortChain;
}

Linear add_in_pairs(std::span<const Linear> addends) {
  const size_t half = addends.size() / 2;
  return half == 0 ? addends[0] : add_in_pairs(addends.first(half)) + add_in_pairs(addends.subspan(half));
}

}  // namespace

std::optional<Linear> add_up_long_sum(const Expr& sum, FunctionRef<Linear(const Expr&)> convert) {
  if (!is_long_chain(sum)) return std::nullopt;
  std::vector<Linear> addends;
  const Expr* link = &sum;
  for (; adds(*link); link = (*link)->operands.data()) {
    const Linear addend = convert((*link)->operands[1]);
    addends.push_back((*link)->op == Op::Add ? addend : addend * -1);
  }
  addends.push_back(convert(*link));
  return add_in_pairs(addends);
}

}  // namespace kiln
