#include "ops/products/attention.h"

#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/views/generate.h"

namespace kiln::onnx {
namespace {

Tensor input_by_head(Node& node, size_t index, std::string_view heads) {
  const Tensor x = node.input(index);
  if (x.rank() == 3) return ops::split_heads(x, node.required<int64_t>(heads));
  ops::check_rank(x, 4, fmt::format("input {}", index));
  if (const int64_t declared = node.integer(heads, 0); declared != 0) {
    ops::require(x.shape()[1] == declared, "{} is {}, but input {} has {} heads", heads, declared, index,
                 x.shape()[1]);
  }
  return x;
}

Tensor shaped_like_input(Node& node, const Tensor& by_head) {
  return node.input(0).rank() == 3 ? ops::merge_heads(by_head) : by_head;
}

std::optional<int64_t> read_reach(Node& node, std::string_view name) {
  const int64_t reach = node.integer(name, -1);
  if (reach < -1) fail("{} must be -1 or more, but is {}", name, reach);
  return reach < 0 ? std::nullopt : std::optional(reach);
}

ops::AttentionOptions read_attention_options(Node& node) {
  constexpr int64_t kDoubleCode = traits(DType::F64).onnx_code;
  ops::AttentionOptions options = {.scale = node.find<double>("scale"),
                                   .softcap = node.real("softcap", 0),
                                   .mask = node.optional_input(3),
                                   .reach_before = read_reach(node, "left_window_size"),
                                   .reach_after = read_reach(node, "right_window_size"),
                                   .double_softmax = node.integer("softmax_precision", 0) == kDoubleCode};
  if (node.flag("is_causal")) options.reach_after = 0;
  return options;
}

/// Before opset 24 a mask's last axis broadcasts; since then, a short one hides the other keys.
Tensor repeat_single_key(const Tensor& mask, const Expr& keys) {
  if (mask.rank() == 0 || !is_int(mask.shape().back(), 1)) return mask;
  Shape shape = mask.shape();
  shape.back() = keys;
  return compute(shape, [&](const Indices& at) { return ops::read_broadcast(mask, shape, at); }, "mask");
}

Outputs import_attention(Node& node) {
  ops::AttentionOptions options = read_attention_options(node);
  Tensor key = input_by_head(node, 1, "kv_num_heads");
  Tensor value = input_by_head(node, 2, "kv_num_heads");
  if (node.has_input(4) || node.has_input(5)) {
    if (node.has_input(6)) fail("nonpad_kv_seqlen cannot be used together with a past");
    key = ops::concat({node.input(4), key}, 2);
    value = ops::concat({node.input(5), value}, 2);
    options.first_position = [&](const Expr&) { return node.input(4).shape()[2]; };
  }
  if (options.mask.defined() && node.opset() < 24) {
    options.mask = repeat_single_key(options.mask, key.shape()[2]);
  }
  const Tensor query = input_by_head(node, 0, "q_num_heads");
  if (node.has_input(6)) {
    // The queries stand at the last keys before the padding.
    ops::check_shape(node.input(6), {query.shape()[0]}, "the key counts");
    options.key_count = [&](const Expr& n) { return cast(DType::I64, node.input(6)(n)); };
    options.first_position = [&](const Expr& n) { return options.key_count(n) - query.shape()[2]; };
  }
  const auto [output, steps] = ops::attention(query, key, value, options);
  if (node.has_input(6)) check_range(node, node.input(6), 0, key.shape()[2], "the number of keys");
  const int64_t step = node.integer("qk_matmul_output_mode", 0);
  if (step < 0 || step >= std::ssize(steps)) {
    fail("qk_matmul_output_mode must lie between 0 and 3, but is {}", step);
  }
  return {shaped_like_input(node, output), key, value, steps[static_cast<size_t>(step)]};
}

// The heads of an input of LinearAttention, each of which has one of two widths.
Tensor token_input(Node& node, size_t index, int64_t heads, const Expr& width, const Expr& other_width) {
  const Tensor x = ops::widen(ops::split_heads(node.input(index), heads));
  const Shape query = node.input(0).shape();
  const Shape& shape = x.shape();
  ops::check_same_type({node.input(0), node.input(index)});
  ops::require(
      (shape[0] == query[0]) & (shape[2] == query[1]) & ((shape[3] == width) | (shape[3] == other_width)),
      "input {} has the shape {}, which does not fit the query {}", index, node.input(index).shape(), query);
  return x;
}

ops::LinearAttention read_linear_attention(Node& node) {
  const auto query_heads = node.required<int64_t>("q_num_heads");
  const auto key_heads = node.required<int64_t>("kv_num_heads");
  const int64_t declared = node.integer("v_num_heads", 0);
  const int64_t heads = declared == 0 ? key_heads : declared;
  // Either the queries or the values may have more heads than the keys, but not both.
  const auto can_share_keys = [&] {
    if (declared == 0) return query_heads % key_heads == 0;
    return query_heads == key_heads && heads % key_heads == 0;
  };
  if (key_heads < 1 || !can_share_keys()) {
    fail("{} query heads and {} value heads cannot share {} key heads", query_heads, heads, key_heads);
  }
  ops::check_float(node.input(0), "the query");
  const Tensor query = ops::widen(ops::split_heads(node.input(0), query_heads));
  const Expr& width = query.shape()[3];
  const Expr value_width = ops::split_heads(node.input(2), heads).shape()[3];
  ops::LinearAttention operands = {query, token_input(node, 1, key_heads, width, width),
                                   token_input(node, 2, heads, value_width, value_width)};

  const auto [decays, corrects] =
      node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}},
                                                         {"linear", {false, false}}});
  if (decays) operands.decay = token_input(node, 4, heads, width, 1);
  if (corrects) {
    ops::check_rank(node.input(5), 3, "beta");
    operands.rate = token_input(node, 5, is_int(node.input(5).shape()[2], 1) ? 1 : heads, 1, 1);
  }
  return operands;
}

Outputs import_linear_attention(Node& node) {
  node.ignore("chunk_size");
  const ops::LinearAttention operands = read_linear_attention(node);
  const DType dtype = node.input(0).dtype();
  const DType real = operands.query.dtype();
  const Shape shape = operands.state_shape();
  const Tensor past = node.has_input(3) ? node.input(3) : ops::full(shape, constant(dtype, 0));
  ops::check_shape(past, shape, "the past state");

  const Tensor initial = compute(shape, [&](const Indices& at) { return cast(real, past(at)); }, "state");
  const auto results = node.loop(
      operands.query.shape()[2], {initial}, [&](const Expr& time, const std::vector<Tensor>& carried) {
        const Tensor state = operands.update(carried[0], time);
        Iteration iteration = {.carried = {state}, .rows = {operands.read(state, time)}};
        if (node.has_output(2)) iteration.rows.push_back(ops::cast(state, past.dtype()));
        return iteration;
      });

  const double declared = node.real("scale", 0);
  const Expr scale = declared == 0 ? 1 / sqrt(cast(real, shape[2])) : constant(real, declared);
  const Tensor scaled =
      ops::unary(results[1], [&](const Expr& v) { return cast(dtype, v * scale); }, "scale");
  Outputs outputs = {ops::merge_heads(ops::transpose(scaled, {1, 2, 0, 3})),
                     ops::cast(results[0], past.dtype())};
  if (node.has_output(2)) outputs.push_back(ops::transpose(results[2], {1, 0, 2, 3, 4}));
  return outputs;
}

Tensor import_rotary_embedding(Node& node) {
  const Tensor x = input_by_head(node, 0, "num_heads");
  const int64_t declared = node.integer("rotary_embedding_dim", 0);
  const Expr width = declared == 0 ? x.shape()[3] : declared;
  const auto table = [&](size_t index) {
    const Tensor rows = node.has_input(3) ? ops::gather(node.input(index), node.input(3)) : node.input(index);
    ops::check_rank(rows, 3, "the angles of the tokens");
    if (node.has_input(3)) {
      check_range(node, node.input(3), 0, simplify(node.input(index).shape()[0] - 1), "the position");
    }
    ops::require(2 * rows.shape()[2] == width, "there are {} angles for {} elements", rows.shape()[2], width);
    return ops::reshape(rows, {rows.shape()[0], 1, rows.shape()[1], rows.shape()[2]});
  };
  return shaped_like_input(node, ops::rotate_pairs(x, table(1), table(2), node.flag("interleaved")));
}

Outputs import_causal_conv(Node& node) {
  const Tensor x = node.input(0);
  const Tensor weight = node.input(1);
  ops::check_rank(x, 3, "the input");
  ops::check_rank(weight, 3, "the weight");
  ops::check_same_type({x, weight});
  const Expr& taps = weight.shape()[2];
  ops::check_shape(weight, {x.shape()[1], 1, taps}, "the weight");
  const int64_t dilation = node.integer("dilation", 1);
  ops::require((taps > 0) & (dilation > 0), "the kernel's size and its dilation must be positive");

  const Expr history = simplify(element_count({taps - 1, dilation}));
  const Tensor past = node.optional_input(3);
  if (past.defined()) ops::check_shape(past, {x.shape()[0], x.shape()[1], history}, "the past state");
  const Tensor all = past.defined() ? ops::concat({past, x}, 2) : ops::pad(x, {{}, {}, {history, 0}});

  // Not ops::conv, which wants at least one window to fit.
  const Tensor samples = ops::widen(all);
  const Tensor factors = ops::widen(weight);
  const Expr k = reduce_axis(taps, "k");
  const auto window = [&](const Indices& at) {
    return sum(samples(at[0], at[1], at[2] + k * dilation) * factors(at[1], 0, k), {k});
  };
  Tensor result = compute(x.shape(), window, "causal_conv", {"n", "c", "w"});
  if (node.has_input(2)) result = ops::bias_add(result, ops::widen(node.input(2)));
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    result = ops::multiply(result, ops::sigmoid(result));
  }
  return {ops::cast(result, x.dtype()), ops::slice(all, 2, x.shape()[2], all.shape()[2])};
}

}  // namespace

OperatorTable attention_operators() {
  return {
      {"Attention", import_attention},
      {"CausalConvWithState", import_causal_conv},
      {"LinearAttention", import_linear_attention},
      {"RotaryEmbedding", import_rotary_embedding},
  };
}

}  // namespace kiln::onnx
