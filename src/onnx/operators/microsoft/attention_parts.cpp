#include "onnx/operators/microsoft/attention_parts.h"

#include "onnx/data_checks.h"
#include "ops/check.h"
#include "ops/products/attention.h"

namespace kiln::onnx {

std::optional<double> read_score_scale(Node& node) {
  const double scale = node.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

Expr read_length(Node& node, size_t index, std::string_view what) {
  ops::check_integer(node.input(index), what);
  // Exporters cast an extent to int32 for these inputs. Proofs and messages are better off with the extent.
  const Expr traced = node.trace(node.scalar(index));
  if (traced->op == Op::Cast && traced.dtype() == DType::I32 && is_dim(traced->operands[0]))
    return traced->operands[0];
  check_range(node, node.input(index), 0, Node::kLargestSize, fmt::format("the {} value", what));
  return node.read_size(max(cast(DType::I64, node.scalar(index)), 0));
}

Tensor read_attention_bias(Node& node, size_t index, const Shape& scores) {
  if (!node.has_input(index)) return {};
  Tensor bias = node.input(index);
  ops::check_float(bias, "attention_bias");
  ops::check_rank(bias, 4, "attention_bias");
  ops::check_shape(bias, {bias.shape()[0], bias.shape()[1], scores[2], scores[3]}, "attention_bias");
  return bias;
}

Tensor rotate_at(const Tensor& x, const Tensor& positions, const Tensor& cosines, const Tensor& sines,
                 bool interleaved) {
  ops::check_rank(cosines, 2, "cos_cache");
  ops::check_shape(sines, cosines.shape(), "sin_cache");
  return ops::rotate_pairs(x, ops::gather(cosines, positions), ops::gather(sines, positions), interleaved);
}

void check_positions(Node& node, const Tensor& positions, const Tensor& table) {
  ops::check_rank(table, 2, "cos_cache");
  check_range(node, positions, 0, simplify(table.shape()[0] - 1), "the position");
}

}  // namespace kiln::onnx
