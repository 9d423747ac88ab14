// What ONNX Runtime's optimisers make of a few neighbouring operators. Each is taken apart again here, so
// that Kiln's own fusion sees the same stages as in the original model.
#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "onnx/operators/activate.h"
#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/normalize.h"
#include "ops/views/generate.h"

namespace kiln::onnx {
namespace {

Tensor like_input(Node& node, const Tensor& result) { return ops::cast(result, node.input(0).dtype()); }

Tensor with_optional_bias(Node& node, const Tensor& wide, size_t index) {
  if (!node.has_input(index)) return wide;
  ops::check_broadcasts_to(node.input(index), wide.shape(), "the bias");
  return ops::add(wide, ops::broadcast_to(ops::widen(node.input(index)), wide.shape()));
}

Tensor import_bias_gelu(Node& node) {
  return like_input(node, ops::gelu(ops::bias_add(ops::widen(node.input(0)), ops::widen(node.input(1)), -1)));
}

Tensor import_fast_gelu(Node& node) {
  return like_input(node, ops::gelu(with_optional_bias(node, ops::widen(node.input(0)), 1), true));
}

Tensor import_quick_gelu(Node& node) {
  return activate("Swish", node.input(0),
                  [&](std::string_view name, double) { return node.real(name, 1.702F); });
}

// With `transBatch`, an operand is stored as [rows, batch..., columns].
Tensor matmul_operand(Node& node, size_t index, char letter) {
  const Tensor x = ops::widen(node.input(index));
  const bool has_rows_first = node.flag(fmt::format("transBatch{}", letter));
  const bool is_transposed = node.flag(fmt::format("trans{}", letter));
  if (has_rows_first) ops::check_min_rank(x, 3, "an operand with transBatch");
  if (x.rank() < 2) return x;
  ops::Axes order = ops::axes_from(0, x.rank());
  if (has_rows_first) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (is_transposed) std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return ops::transpose(x, order);
}

Tensor import_fused_matmul(Node& node) {
  ops::check_same_type({node.input(0), node.input(1)});
  const Tensor product = ops::matmul(matmul_operand(node, 0, 'A'), matmul_operand(node, 1, 'B'));
  const double alpha = node.real("alpha", 1);
  const auto scale = [&](const Expr& v) { return v * alpha; };
  return like_input(node, alpha == 1 ? product : ops::unary_real(product, scale, "scale"));
}

Tensor import_fused_gemm(Node& node) {
  const auto parameter = [&](std::string_view name, double otherwise) {
    return node.real(fmt::format("activation_{}", name), otherwise);
  };
  // An activation need not read them all.
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) node.ignore(name);
  const Tensor product = *linear_operators().at("Gemm")(node).front().as<Tensor>();
  return activate(node.required<std::string_view>("activation"), product, parameter);
}

Tensor import_fused_conv(Node& node) {
  Tensor result = *window_operators().at("Conv")(node).front().as<Tensor>();
  if (node.has_input(3)) {
    ops::check_shape(node.input(3), result.shape(), "Z");
    result = ops::add(result, node.input(3));
  }
  const auto activation = node.find<std::string_view>("activation");
  const Reals listed = node.find<Reals>("activation_params").value_or(Reals());
  if (!activation) return result;

  const auto listed_at = [&](size_t i) {
    if (i >= listed.size())
      fail("activation_params has {} values, which is too few for {}", listed.size(), *activation);
    return listed[i];
  };
  if (activation == "Clip") {
    return ops::unary_real(
        result, [&](const Expr& v) { return min(max(v, listed_at(0)), listed_at(1)); }, "clip");
  }
  return activate(*activation, result,
                  [&](std::string_view name, double) { return listed_at(name == "alpha" ? 0 : 1); });
}

double read_epsilon(Node& node) { return node.real("epsilon", 1e-12F); }

// A scale or a shift for the last axis of `x`.
Tensor row_parameter(Node& node, size_t index, const Tensor& x, std::string_view what) {
  ops::check_shape(node.input(index), {x.shape().back()}, what);
  return ops::widen(node.input(index));
}

// The input, the skip and the bias. Models pass this sum on as their residual.
Tensor residual_sum(Node& node, size_t bias) {
  const Tensor x = node.input(0);
  ops::check_min_rank(x, 1, "the input");
  ops::check_same_type({x, node.input(1)});
  ops::check_broadcasts_to(node.input(1), x.shape(), "the skip");
  const Tensor skip = ops::broadcast_to(ops::widen(node.input(1)), x.shape());
  return with_optional_bias(node, ops::add(ops::widen(x), skip), bias);
}

Outputs import_skip_layer_norm(Node& node) {
  const Tensor total = residual_sum(node, 4);
  const ops::Moments moments = ops::moments(total, {-1}, read_epsilon(node));
  const Tensor shift = node.has_input(3) ? row_parameter(node, 3, total, "beta") : Tensor();
  const Tensor result = ops::normalize(total, moments, row_parameter(node, 2, total, "gamma"), shift);
  return {like_input(node, result), ops::cast(moments.mean, DType::F32),
          ops::cast(moments.inverse_deviation, DType::F32), like_input(node, total)};
}

Outputs import_skip_rms_norm(Node& node) {
  const Tensor total = residual_sum(node, 3);
  const Tensor result = ops::rms_norm(total, row_parameter(node, 2, total, "gamma"), -1, read_epsilon(node));
  const Tensor factor = ops::cast(ops::inverse_rms(total, -1, read_epsilon(node)), DType::F32);
  const Tensor mean = ops::full(factor.shape(), constant(DType::F32, 0));
  return {like_input(node, result), mean, factor, like_input(node, total)};
}

Tensor embed(Node& node, size_t table, const Tensor& ids, std::string_view what) {
  const Tensor rows = node.input(table);
  ops::check_rank(rows, 2, "an embedding");
  ops::check_shape(rows, {rows.shape()[0], node.input(2).shape()[1]}, "an embedding");
  check_range(node, ids, 0, simplify(rows.shape()[0] - 1), what);
  return ops::widen(ops::gather(rows, ids));
}

Tensor embed_positions(Node& node, const Shape& tokens) {
  if (node.has_input(8)) {
    ops::check_broadcasts_to(node.input(8), tokens, "position_ids");
    return embed(node, 3, ops::broadcast_to(node.input(8), tokens), "the position");
  }
  const Tensor rows = node.input(3);
  ops::check_rank(rows, 2, "an embedding");
  ops::require(tokens[1] <= rows.shape()[0], "there are {} tokens, but embeddings for only {} positions",
               tokens[1], rows.shape()[0]);
  return ops::widen(
      compute({tokens[1], rows.shape()[1]}, [&](const Indices& at) { return rows(at); }, "positions"));
}

// How many ones each row of the mask has. Attention takes that as its mask.
Tensor count_unmasked(Node& node, const Shape& tokens) {
  node.ignore("mask_index_type");
  if (!node.has_input(7)) return ops::full({tokens[0]}, int_constant(DType::I32, 0));
  ops::check_shape(node.input(7), tokens, "the mask");
  const auto is_one = [](const Expr& v) { return cast(DType::I32, v == 1); };
  return ops::reduce_sum(ops::unary(node.input(7), is_one, "unmasked"), {1});
}

Outputs import_embed_layer_norm(Node& node) {
  ops::check_rank(node.input(0), 2, "input_ids");
  const Shape tokens = node.input(0).shape();
  const Tensor words = embed(node, 2, node.input(0), "the token");
  Tensor total = ops::add(words, embed_positions(node, tokens));
  if (node.has_input(1) || node.has_input(4)) {
    ops::check_shape(node.input(1), tokens, "segment_ids");
    total = ops::add(total, embed(node, 4, node.input(1), "the segment"));
  }
  const Tensor result = ops::layer_norm(total, row_parameter(node, 5, total, "gamma"),
                                        row_parameter(node, 6, total, "beta"), -1, read_epsilon(node));
  const DType dtype = node.input(2).dtype();
  return {ops::cast(result, dtype), count_unmasked(node, tokens), ops::cast(total, dtype)};
}

Tensor import_group_norm(Node& node) {
  const Tensor x = ops::widen(node.input(0));
  ops::check_rank(x, 4, "the input");
  const bool has_channels_last = node.flag("channels_last", true);
  Tensor result = ops::group_norm(has_channels_last ? ops::transpose(x, {0, 3, 1, 2}) : x,
                                  node.required<int64_t>("groups"), node.input(1), node.input(2),
                                  node.real("epsilon", 1e-5F));
  const auto activation = node.required<int64_t>("activation");
  if (activation != 0 && activation != 1)
    fail("activation must be 0 for none or 1 for SiLU, but is {}", activation);
  if (activation == 1) result = ops::multiply(result, ops::sigmoid(result));
  return like_input(node, has_channels_last ? ops::transpose(result, {0, 2, 3, 1}) : result);
}

// An experiment that ONNX withdrew, and that ONNX Runtime still runs.
Tensor import_image_scaler(Node& node) {
  ops::check_rank(node.input(0), 4, "the input");
  ops::check_float(node.input(0), "the input");
  const double scale = node.real("scale", 1);
  Tensor result = ops::unary(ops::widen(node.input(0)), [&](const Expr& v) { return v * scale; }, "scale");
  if (const Reals listed = node.find<Reals>("bias").value_or(Reals()); !listed.empty()) {
    Array bias(DType::F32, {std::ssize(listed)});
    std::ranges::copy(listed, bias.values<float>().begin());
    result = ops::bias_add(result, ops::cast(node.add_constant(std::move(bias)), result.dtype()));
  }
  return like_input(node, result);
}

}  // namespace

OperatorTable microsoft_fused_operators() {
  return {
      {"ImageScaler", import_image_scaler},
      {"com.microsoft.BiasGelu", import_bias_gelu},
      {"com.microsoft.EmbedLayerNormalization", import_embed_layer_norm},
      {"com.microsoft.FastGelu", import_fast_gelu},
      {"com.microsoft.FusedConv", import_fused_conv},
      {"com.microsoft.FusedGemm", import_fused_gemm},
      {"com.microsoft.FusedMatMul", import_fused_matmul},
      {"com.microsoft.Gelu", [](Node& node) { return ops::gelu(node.input(0)); }},
      {"com.microsoft.GroupNorm", import_group_norm},
      {"com.microsoft.QuickGelu", import_quick_gelu},
      {"com.microsoft.SkipLayerNormalization", import_skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", import_skip_rms_norm},
  };
}

}  // namespace kiln::onnx
