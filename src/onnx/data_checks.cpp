#include "onnx/data_checks.h"

#include "arith/simplify.h"
#include "graph/draft/data_checks.h"
#include "ops/views/view.h"

namespace kiln::onnx {

void check_range(Node& node, const Tensor& values, const Expr& low, const Expr& high, std::string_view what) {
  require_range(node.draft(), {node.label(), node.description()}, values, low, high, what);
}

void check_indices(Node& node, const Tensor& indices, const Expr& extent) {
  check_range(node, indices, simplify(-extent), simplify(extent - 1), "the index");
}

void check_index_tuples(Node& node, const Tensor& tuples, const Shape& extents) {
  for (int64_t i = 0; i < tuples.shape().back().as_int(); ++i) {
    check_indices(node, ops::row_of(tuples, tuples.rank() - 1, i), extents.at(i));
  }
}

void check_divisor(Node& node, const Tensor& divisor) {
  require_divisor(node.draft(), {node.label(), node.description()}, divisor);
}

}  // namespace kiln::onnx
