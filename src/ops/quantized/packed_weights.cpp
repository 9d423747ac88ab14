#include "ops/quantized/packed_weights.h"

#include <array>
#include <span>

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

/// The highest bit of a code is its sign.
constexpr std::array kFloat4Magnitudes = {0.0F,     1.0F / 192, 2.0F / 3, 1.0F,
                                          1.0F / 3, 1.0F / 2,   1.0F / 6, 1.0F / 4};

constexpr std::array kNormalFloat4 = {
    -1.0F,      -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1.0F};

// One select for each bit, since a load from a table would be a gather for each vector.
Expr look_up(std::span<const float> table, const Expr& code) {
  if (table.size() == 1) return constant(DType::F32, table[0]);
  const size_t half = table.size() / 2;
  return select((code & half) == 0, look_up(table.first(half), code), look_up(table.last(half), code));
}

}  // namespace

Tensor decoded_matmul(const Tensor& x, const Shape& shape, Decoder matrix,
                      std::optional<int64_t> rounding_block) {
  check_float(x, "the left operand");
  check_min_rank(x, 1, "the left operand");
  require(x.shape().back() == shape[0], "the left operand {} does not fit a weight of {} rows", x.shape(),
          shape[0]);
  const size_t last = x.rank() - 1;
  const Tensor left = cast(x, DType::F32);
  const Expr k = reduce_axis(shape[0], "k");
  const auto element = [&](const Indices& at) {
    return sum(left(spliced(at, last, 1, {k})) * matrix({k, at[last]}), {k});
  };
  Stage product = *compute(spliced(x.shape(), last, 1, {shape[1]}), element, "matmul")->definition;
  product.outputs = {
      edited(product.output(), [&](TensorNode& node) { node.rounding_block = rounding_block; })};
  return define(std::move(product))[0];
}

Tensor decoded_gather(const Shape& shape, Decoder table, const Tensor& indices, size_t axis) {
  check_integer(indices, "the indices");
  const Expr& extent = shape[axis];
  const auto element = [&](const Indices& at) {
    const auto own = std::span(at).subspan(axis, indices.rank());
    const Expr given = cast(DType::I64, indices(Indices(own.begin(), own.end())));
    const Expr index = select(given < 0, given + extent, given);
    return if_then_else((index >= 0) & (index < extent), table(spliced(at, axis, indices.rank(), {index})),
                        0);
  };
  return compute(spliced(shape, axis, 1, indices.shape()), element, "gather");
}

Expr packed_code(const Tensor& bytes, int64_t bits, Indices at) {
  const int64_t per_byte = 8 / bits;
  if (per_byte == 1) return bytes(at);
  const Expr shift = cast(DType::U8, at.back() % per_byte * bits);
  at.back() = at.back() / per_byte;
  return (bytes(at) >> shift) & ((1 << bits) - 1);
}

Expr codebook_value(Codebook codebook, const Expr& code) {
  if (codebook == Codebook::NormalFloat4) return look_up(kNormalFloat4, code);
  const Expr magnitude = look_up(kFloat4Magnitudes, code);
  return select(code < 8, magnitude, -magnitude);
}

}  // namespace kiln::ops
