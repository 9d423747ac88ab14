// GroupQueryAttention: one step of a decoder. The step's keys and values join those in the cache, and the
// queries attend to them all.
#include "onnx/operators/microsoft/attention_parts.h"
#include "onnx/operators/microsoft/decoder_step.h"
#include "ops/check.h"
#include "ops/products/cache.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

using namespace decoder_step;

Tensor read_cache(Node& node, Input index, const Tensor& fresh) {
  const bool has_cache = node.has_input(kPastKey) || node.has_input(kPastValue);
  return has_cache ? node.input(index)
                   : ops::full(ops::spliced(fresh.shape(), 2, 1, {0}), constant(fresh.dtype(), 0));
}

void refuse_quantized_cache(Node& node) {
  for (const char* name : {"k_quant_type", "v_quant_type"}) {
    if (const auto kind = node.find<std::string_view>(name).value_or("NONE"); kind != "NONE") {
      fail<UnsupportedError>(
          "a quantised cache is not supported, and {} is '{}'\n"
          "  hint: export the model with a cache of floats",
          name, kind);
    }
  }
  node.ignore("kv_cache_bit_width");
  node.ignore_input(kKeyScale);
  node.ignore_input(kValueScale);
}

ops::AttentionOptions read_options(Node& node, const Tokens& tokens, const Progress& progress) {
  const Expr& heads = tokens.query.shape()[1];
  ops::AttentionOptions options = {
      .scale = read_score_scale(node),
      .softcap = node.real("softcap", 0),
      .mask = read_attention_bias(node, kBias, {tokens.batch(), heads, tokens.count(), progress.longest}),
      .key_count = progress.length,
      .first_position = progress.first_query,
      .sinks = node.optional_input(kSinks)};
  if (node.flag("causal", true)) options.reach_after = 0;
  if (const int64_t window = node.integer("local_window_size", -1); window >= 0) {
    if (!options.reach_after) fail("local_window_size is only for causal attention");
    options.reach_before = window - 1;  // A window includes the query's own key.
  }
  if (node.integer("smooth_softmax", -1) == 1 && !options.sinks.defined()) {
    options.sinks = ops::full({heads}, constant(DType::F32, 0));
  }
  return options;
}

Outputs attend_with_whole_cache(Node& node, const Tokens& tokens, const Progress& progress) {
  const auto present = [&](Input index, const Tensor& fresh) {
    const Tensor cache = read_cache(node, index, fresh);
    return ops::extend_cache(cache, fresh, progress.first_key, progress.end,
                             simplify(max(cache.shape()[2], progress.longest)));
  };
  const Tensor key = present(kPastKey, tokens.key);
  const Tensor value = present(kPastValue, tokens.value);
  const ops::AttentionOptions options = read_options(node, tokens, progress);
  const auto [output, steps] = ops::attention(tokens.query, ops::first_rows(key, progress.longest),
                                              ops::first_rows(value, progress.longest), options);

  Outputs outputs = {ops::merge_heads(output), key, value};
  const int64_t step = node.integer("qk_output", 0);
  if (step < 0 || step > 2) fail("qk_output must be 0, 1 or 2, but is {}", step);
  if (step != 0)
    outputs.push_back(step == 1 ? ops::mask_scores(steps[ops::Attention::kCapped], options, 0)
                                : steps[ops::Attention::kWeights]);
  return outputs;
}

// The cache holds only the latest tokens. This step's join them in a longer copy, whose end is then kept.
Outputs attend_with_sliding_cache(Node& node, const Tokens& tokens, const Progress& progress) {
  const Expr capacity = node.input(kPastKey).shape()[2];
  const int64_t window = node.integer("local_window_size", -1);
  ops::require((capacity >= window) & (window > 0), "a sliding cache of {} tokens cannot hold a window of {}",
               capacity, window);
  if (node.integer("qk_output", 0) != 0)
    fail<UnsupportedError>("qk_output is not supported with a sliding cache");

  // When the cache overflows, it drops as many tokens as leave room for a window.
  const Expr stride = max(capacity - window + 1, 1);
  const auto dropped_by = [&](const Expr& length) {
    return ceil_div(max(length - capacity, 0), stride) * stride;
  };
  const auto dropped = [&](const Expr& n) { return dropped_by(progress.first_key(n)); };
  const auto as_row = [&](const ops::PerSequence& position) {
    return [&, position](const Expr& n) { return position(n) - dropped(n); };
  };
  const Expr rows = simplify(capacity + tokens.key.shape()[2]);
  const auto joined = [&](Input index, const Tensor& fresh) {
    return ops::extend_cache(node.input(index), fresh, as_row(progress.first_key), as_row(progress.end),
                             rows);
  };
  const Tensor key = joined(kPastKey, tokens.key);
  const Tensor value = joined(kPastValue, tokens.value);

  ops::AttentionOptions options = read_options(node, tokens, progress);
  options.key_count = as_row(progress.length);
  options.first_position = as_row(progress.first_query);
  if (options.mask.defined()) {
    const Shape scores = ops::spliced(tokens.query.shape(), 3, 1, {progress.longest});
    options.mask = ops::shift_back(ops::broadcast_to(options.mask, scores), 3, dropped, rows);
  }
  const auto evicted = as_row([&](const Expr& n) { return dropped_by(progress.length(n)); });
  return {ops::merge_heads(ops::attention(tokens.query, key, value, options).output),
          ops::shift_back(key, 2, evicted, capacity), ops::shift_back(value, 2, evicted, capacity)};
}

}  // namespace

Outputs import_group_query_attention(Node& node) {
  refuse_quantized_cache(node);
  const Tokens given = read_tokens(node);
  const Tensor cache = read_cache(node, kPastKey, given.key);
  ops::check_rank(cache, 4, "past_key");
  ops::check_shape(read_cache(node, kPastValue, given.value), cache.shape(), "past_value");
  const bool slides = node.flag("sliding_window_cache");
  const Progress progress = read_progress(node, given, slides ? Expr() : cache.shape()[2]);
  const Tokens tokens = encode_heads(node, given, progress);
  return slides ? attend_with_sliding_cache(node, tokens, progress)
                : attend_with_whole_cache(node, tokens, progress);
}

}  // namespace kiln::onnx
