// ONNX Runtime's RotaryEmbedding, which is older than ONNX's. Its positions come second, and may be one
// offset.
#include "onnx/operators/microsoft/attention_parts.h"
#include "ops/check.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

Tensor read_positions(Node& node, const Expr& batch, const Expr& length) {
  Tensor given = node.input(1);
  ops::check_integer(given, "position_ids");
  if (given.rank() > 1) {
    ops::check_shape(given, {batch, length}, "position_ids");
    return given;
  }
  const Expr offset = cast(DType::I64, node.scalar(1));
  return compute({1, length}, [&](const Indices& at) { return offset + at[1]; }, "positions");
}

// As [batch, length, heads, width]. Without a number of heads, each is as wide as the angles reach.
Tensor with_heads_apart(const Tensor& x, int64_t heads, const Expr& rotated) {
  ops::check_rank(x, 3, "an input whose heads lie side by side");
  const Expr& all = x.shape()[2];
  const Expr known = heads > 0 ? heads : rotated;
  ops::require((known > 0) & (all % known == 0), "the shape {} does not divide into heads", x.shape());
  const Expr other = simplify(all / known);
  return ops::reshape(x,
                      ops::spliced(x.shape(), 2, 1, heads > 0 ? Shape{known, other} : Shape{other, known}));
}

}  // namespace

Tensor import_microsoft_rotary_embedding(Node& node) {
  // Neither changes what ONNX Runtime computes.
  node.ignore("scale");
  node.ignore("is_packed_batching");
  const Tensor x = node.input(0);
  const Tensor cosines = node.input(2);
  ops::check_rank(cosines, 2, "cos_cache");
  const Expr rotated = simplify(2 * cosines.shape()[1]);
  const int64_t heads = node.integer("num_heads", 0);
  const int64_t declared = node.integer("rotary_embedding_dim", 0);
  const bool is_by_head = x.rank() == 4;
  if (declared != 0 && heads <= 0 && !is_by_head) fail("rotary_embedding_dim needs num_heads");

  const Tensor apart = is_by_head ? x : with_heads_apart(x, heads, rotated);
  const Expr width = declared == 0 ? apart.shape()[3] : declared;
  ops::require(rotated == width, "there are {} angles for {} elements", cosines.shape()[1], width);
  const Tensor positions = read_positions(node, x.shape()[0], x.shape()[is_by_head ? 2 : 1]);
  check_positions(node, positions, cosines);
  const Tensor turned = rotate_at(apart, ops::unsqueeze(positions, {is_by_head ? 1 : 2}), cosines,
                                  node.input(3), node.flag("interleaved"));
  return ops::reshape(turned, x.shape());
}

}  // namespace kiln::onnx
