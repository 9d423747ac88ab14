#include "arith/typical.h"

#include <algorithm>

#include "ir/traverse.h"

namespace kiln {

int64_t typical(const Expr& size) {
  static constexpr int64_t kTypicalDim = 128;
  const auto fix = [](const Expr& node) {
    return is_dim(node) ? Expr(std::clamp(kTypicalDim, node->variable().min, node->variable().max)) : node;
  };
  return std::max<int64_t>(rewrite(size, fix).as_int().value(), 0);
}

}  // namespace kiln
