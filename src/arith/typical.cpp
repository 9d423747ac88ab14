#include "arith/typical.h"

#include <algorithm>

#include "arith/analyzer.h"

namespace kiln {

int64_t typical(const Expr& size) {
  // Tiles of most heights divide it, so it favours none of them.
  static constexpr int64_t kUnknownLength = 120;
  const auto fix = [](const Expr& node) {
    if (!is_dim(node)) return node;
    const Variable& dimension = node->variable();
    return Expr(std::clamp(dimension.typical.value_or(kUnknownLength), dimension.min, dimension.max));
  };
  return std::max<int64_t>(rewrite(size, fix).as_int().value(), 0);
}

int64_t ample(const Expr& size) {
  constexpr int64_t kRoom = 128;
  const Range larger = Range::point(typical(size)) * Range::point(kRoom);
  return std::max<int64_t>(std::min(larger.max, Analyzer().range(size).max), 0);
}

Expr estimated_dim(std::string name, int64_t min, int64_t max, int64_t typical_size) {
  return make_node(Op::Var, kIndex, {}, Variable{next_id(), std::move(name), true, min, max, typical_size});
}

}  // namespace kiln
