// ONNX Runtime's attention operators. MultiHeadAttention is given its queries, keys and values; Attention and
// QAttention project them from one input. From there on the three are alike.
#include "ops/products/attention.h"

#include <limits>

#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "onnx/operators/microsoft/attention_parts.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/indexing/scatter.h"
#include "ops/products/cache.h"
#include "ops/quantized/quantize.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// Keys or values by head, with those of earlier steps.
struct History {
  /// What attention reads.
  Tensor rows;
  /// What the next step is given.
  Tensor present;
};

/// With `filled`, the past is a buffer of which only that many rows are in use, and which keeps its size.
History after_past(const Tensor& past, const Tensor& fresh, const Expr& filled) {
  if (!past.defined()) return {fresh, fresh};
  ops::check_rank(past, 4, "the past");
  if (!filled.defined()) {
    const Tensor all = ops::concat({past, fresh}, 2);
    return {all, all};
  }
  const Expr total = simplify(filled + fresh.shape()[2]);
  ops::require(total <= past.shape()[2],
               "past_sequence_length leaves no room for {} more tokens in a past of {}", fresh.shape()[2],
               past.shape()[2]);
  const Tensor present = ops::write_from(past, fresh, ops::full({past.shape()[0]}, filled), 2, false);
  return {ops::first_rows(present, total), present};
}

// A mask of rank 1 holds the end of each sequence. If it has two numbers for each, the starts follow. In the
// form with 3 * batch + 2 numbers, offsets follow instead, which say nothing new.
Tensor unpadded_keys(const Tensor& bounds, const Shape& scores) {
  const Expr& batch = scores[0];
  const Expr& count = bounds.shape()[0];
  ops::require((count == batch) | (count == 2 * batch) | (count == 3 * batch + 2),
               "a mask of {} lengths does not fit a batch of {}", count, batch);
  const auto element = [&](const Indices& at) {
    const auto bound = [&](const Expr& i) { return cast(DType::I64, bounds(i)); };
    const Expr start = select(count == 2 * batch, bound(min(batch + at[0], count - 1)), 0);
    return (start <= at[3]) & (at[3] < bound(at[0]));
  };
  return compute({batch, 1, 1, scores[3]}, element, "unpadded");
}

/// Whether each key is wanted, in a shape that broadcasts to the scores.
Tensor wanted_keys(const Tensor& mask, const Shape& scores) {
  ops::check_integer(mask, "the mask");
  if (mask.rank() == 1) return unpadded_keys(mask, scores);
  if (mask.rank() == 4) fail<UnsupportedError>("a mask of rank 4 is not supported");
  const bool is_per_query = mask.rank() == 3;
  ops::check_shape(mask, is_per_query ? Shape{scores[0], scores[2], scores[3]} : Shape{scores[0], scores[3]},
                   "the mask");
  const Tensor wanted = ops::unary(mask, [](const Expr& v) { return v > 0; }, "wanted");
  return ops::unsqueeze(wanted, is_per_query ? ops::Axes{1} : ops::Axes{1, 2});
}

// A masked score is only lowered, so a query whose keys are all masked still attends to them.
Tensor score_offsets(Node& node, const Tensor& mask, const Tensor& bias, const Shape& scores) {
  const Expr penalty = constant(DType::F32, node.real("mask_filter_value", -10000));
  if (!mask.defined()) return bias;
  if (mask.rank() == 1) check_range(node, mask, 0, Node::kLargestSize, "the mask's length");
  const Tensor penalties =
      ops::unary(wanted_keys(mask, scores), [&](const Expr& v) { return select(v, 0, penalty); }, "mask");
  return bias.defined() ? ops::add(penalties, ops::cast(bias, DType::F32)) : penalties;
}

/// Of `total` keys, the last `fresh` are this step's. `bias` is the number of an input.
ops::AttentionOptions read_options(Node& node, const Tensor& query, const Expr& fresh, const Expr& total,
                                   const Tensor& mask, std::optional<size_t> bias) {
  const Shape scores = ops::spliced(query.shape(), 3, 1, {total});
  ops::AttentionOptions options = {
      .scale = read_score_scale(node),
      .mask = score_offsets(node, mask, bias ? read_attention_bias(node, *bias, scores) : Tensor(), scores)};
  if (node.flag("unidirectional")) {
    // ONNX Runtime shows the last query every key, which is causal only in these cases.
    const Expr& queries = scores[2];
    ops::require((queries <= 1) | (fresh <= queries),
                 "unidirectional attention of {} queries cannot take {} new keys", queries, fresh);
    options.first_position = [first = simplify(total - min(fresh, queries))](const Expr&) { return first; };
    options.reach_after = 0;
  }
  return options;
}

// The query, the key and the value, each as [batch, length, heads * width] unless it is by head already.
std::vector<Tensor> unpacked_operands(Node& node) {
  const auto part = [](const Tensor& packed, int64_t count, int64_t which) {
    const Shape& shape = packed.shape();
    ops::check_shape(packed, ops::spliced(shape, 3, 1, {count}), "a packed operand");
    return ops::reshape(ops::row_of(packed, 3, which), {shape[0], shape[1], shape[2] * shape[4]});
  };
  const Tensor query = node.input(0);
  if (query.rank() == 5) return {part(query, 3, 0), part(query, 3, 1), part(query, 3, 2)};
  ops::check_rank(query, 3, "the query");
  const Tensor key = node.input(1);
  if (key.rank() == 5) return {query, part(key, 2, 0), part(key, 2, 1)};
  ops::check_rank(node.input(2), key.rank() == 4 ? 4 : 3, "the value");
  return {query, key, node.input(2)};
}

// Operands that are by head already come from a cache, and so have had their bias.
std::vector<Tensor> operands_by_head(Node& node) {
  const auto heads = node.required<int64_t>("num_heads");
  std::vector<Tensor> operands = unpacked_operands(node);
  const auto width = [&](const Tensor& x) {
    return x.rank() == 4 ? simplify(heads * x.shape()[3]) : x.shape().back();
  };
  std::vector<Tensor> biases;
  if (node.has_input(3)) biases = ops::split(node.input(3), 0, map(operands, width));
  for (size_t i = 0; i < operands.size(); ++i) {
    Tensor& x = operands[i];
    if (x.rank() != 4) x = ops::split_heads(biases.empty() ? x : ops::bias_add(x, biases[i], -1), heads);
    ops::check_shape(x, ops::spliced(x.shape(), 1, 1, {heads}), "an operand by head");
  }
  return operands;
}

Tensor read_beam_origins(Node& node, const Tensor& cache, const Expr& filled) {
  Tensor origins = node.input(9);
  ops::check_rank(origins, 3, "cache_indirection");
  const Shape& shape = origins.shape();
  ops::require((shape[0] * shape[1] == cache.shape()[0]) & (shape[2] == cache.shape()[2]),
               "cache_indirection has the shape {}, which does not fit the past {}", shape, cache.shape());
  check_range(node, ops::first_rows(origins, filled), 0, simplify(shape[1] - 1), "the beam");
  return origins;
}

Outputs import_multi_head_attention(Node& node) {
  const std::vector<Tensor> operands = operands_by_head(node);
  const bool has_past = node.has_input(6) || node.has_input(7);
  const Expr filled = node.has_input(8) ? read_length(node, 8, "past_sequence_length") : Expr();
  History keys = after_past(has_past ? node.input(6) : Tensor(), operands[1], filled);
  History values = after_past(has_past ? node.input(7) : Tensor(), operands[2], filled);
  if (node.has_input(9)) {
    if (!has_past || !filled.defined()) fail("cache_indirection needs a past and past_sequence_length");
    const Tensor origins = read_beam_origins(node, keys.present, filled);
    for (History* history : {&keys, &values})
      history->rows = ops::follow_beams(history->rows, origins, filled);
  }

  const ops::AttentionOptions options = read_options(node, operands[0], operands[1].shape()[2],
                                                     keys.rows.shape()[2], node.optional_input(4), 5);
  const auto [output, steps] = ops::attention(operands[0], keys.rows, values.rows, options);
  return {ops::merge_heads(output), keys.present, values.present,
          ops::mask_scores(steps[ops::Attention::kScaled], options, std::numeric_limits<float>::lowest())};
}

/// The numbers of the inputs that Attention and QAttention have in different places.
struct ProjectedInputs {
  size_t mask;
  size_t past;
  std::optional<size_t> bias;
  std::optional<size_t> past_length;
};

Shape projection_widths(Node& node, const Expr& all) {
  if (const auto declared = node.find<Ints>("qkv_hidden_sizes")) {
    if (declared->size() != 3) fail("qkv_hidden_sizes must have 3 entries, but has {}", declared->size());
    return to_shape(*declared);
  }
  ops::require(all % 3 == 0, "the weights' {} columns do not divide among query, key and value", all);
  return Shape(3, simplify(all / 3));
}

// `projected` has the queries, keys and values side by side. Past and present have keys above values.
Outputs attend_to_projection(Node& node, const Tensor& projected, const ProjectedInputs& inputs) {
  if (node.flag("do_rotary"))
    fail<UnsupportedError>("do_rotary is not supported; use RotaryEmbedding and MultiHeadAttention");
  node.ignore("rotary_embedding_dim");
  const auto heads = node.required<int64_t>("num_heads");
  const auto operands = map(ops::split(projected, 2, projection_widths(node, projected.shape()[2])),
                            [&](const Tensor& x) { return ops::split_heads(x, heads); });

  Expr filled;
  if (node.flag("past_present_share_buffer")) {
    if (!inputs.past_length) fail<UnsupportedError>("past_present_share_buffer is not supported");
    filled = read_length(node, *inputs.past_length, "past_sequence_length");
  } else if (inputs.past_length) {
    node.ignore_input(*inputs.past_length);
  }
  const auto history = [&](size_t half) {
    const Tensor past = node.optional_input(inputs.past);
    if (!past.defined()) return after_past({}, operands[1 + half], {});
    ops::check_rank(past, 5, "the past");
    ops::check_shape(past, ops::spliced(past.shape(), 0, 1, {2}), "the past");
    return after_past(ops::row_of(past, 0, static_cast<int64_t>(half)), operands[1 + half], filled);
  };
  const History keys = history(0);
  const History values = history(1);

  // One number for all of a sequence's keys changes no weight.
  Tensor mask = node.optional_input(inputs.mask);
  if (mask.defined() && mask.rank() == 2 && is_int(mask.shape()[1], 1)) mask = {};
  const ops::AttentionOptions options =
      read_options(node, operands[0], projected.shape()[1], keys.rows.shape()[2], mask, inputs.bias);
  Outputs outputs = ops::merge_heads(ops::attention(operands[0], keys.rows, values.rows, options).output);
  if (node.has_output(1))
    outputs.push_back(
        ops::concat({ops::unsqueeze(keys.present, {0}), ops::unsqueeze(values.present, {0})}, 0));
  return outputs;
}

void check_projection(Node& node) {
  ops::check_rank(node.input(0), 3, "the input");
  ops::check_rank(node.input(1), 2, "the weights");
}

Outputs import_attention(Node& node) {
  check_projection(node);
  const Tensor product = ops::matmul(node.input(0), node.input(1));
  return attend_to_projection(node, node.has_input(2) ? ops::bias_add(product, node.input(2), -1) : product,
                              {.mask = 3, .past = 4, .bias = 5, .past_length = 6});
}

Outputs import_quantized_attention(Node& node) {
  check_projection(node);
  const auto for_input = [&](size_t index) {
    return node.has_input(index) ? ops::reshape(node.input(index), {}) : Tensor();
  };
  const auto for_columns = [&](size_t index, std::string_view what) {
    return node.has_input(index) ? ops::align_parameter(node.input(index), node.input(1), 1, 0, what)
                                 : Tensor();
  };
  const Tensor sums = ops::matmul(ops::recenter(node.input(0), for_input(6)),
                                  ops::recenter(node.input(1), for_columns(7, "the weights' zero point")));
  const Tensor scale = ops::multiply(
      ops::widen(ops::reshape(node.input(3), {})),
      ops::widen(ops::align_parameter(node.input(4), node.input(1), 1, 0, "the weights' scale")));
  const Tensor bias = node.input(2);
  const Tensor product = ops::cast(ops::multiply(ops::cast(sums, scale.dtype()), scale), bias.dtype());
  return attend_to_projection(node, ops::bias_add(product, bias, -1), {.mask = 5, .past = 8});
}

}  // namespace

OperatorTable microsoft_attention_operators() {
  return {
      {"com.microsoft.Attention", import_attention},
      {"com.microsoft.GroupQueryAttention", import_group_query_attention},
      {"com.microsoft.MultiHeadAttention", import_multi_head_attention},
      {"com.microsoft.QAttention", import_quantized_attention},
      {"com.microsoft.RotaryEmbedding", import_microsoft_rotary_embedding},
  };
}

}  // namespace kiln::onnx
