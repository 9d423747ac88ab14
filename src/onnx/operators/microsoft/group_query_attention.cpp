// GroupQueryAttention: one step of a decoder, with its rotary embedding and its cache.
//
// The cache's extent is only a capacity. What it holds is told by data, for each sequence of the batch:
//
//   length = seqlens_k + 1                 the tokens so far, with this step's
//   past   = length - min(S, length)       so a sequence shorter than the step's S tokens is a padded prompt
//   present = the first `past` rows of the cache, then this step's rows, then zeros
#include "onnx/data_checks.h"
#include "onnx/operators/microsoft/attention_parts.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/products/attention.h"
#include "ops/products/cache.h"
#include "ops/reductions/normalize.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

/// This step's tokens, by head.
struct Tokens {
  Tensor query;
  Tensor key;
  Tensor value;

  const Expr& batch() const { return query.shape()[0]; }
  const Expr& count() const { return query.shape()[2]; }
};

Tokens read_tokens(Node& node) {
  const auto heads = node.required<int64_t>("num_heads");
  const auto key_heads = node.required<int64_t>("kv_num_heads");
  if (std::min(heads, key_heads) < 1 || std::max(heads, key_heads) > Node::kLargestSize) {
    fail("there cannot be {} query heads and {} key heads", heads, key_heads);
  }
  if (!node.has_input(kKey) && !node.has_input(kValue)) {
    const auto parts = ops::split(ops::split_heads(node.input(kQuery), heads + 2 * key_heads), 1,
                                  {heads, key_heads, key_heads});
    return {parts[0], parts[1], parts[2]};
  }
  const Tokens tokens = {ops::split_heads(node.input(kQuery), heads),
                         ops::split_heads(node.input(kKey), key_heads),
                         ops::split_heads(node.input(kValue), key_heads)};
  // A layer that reads another's cache brings no keys.
  const Expr& keys = tokens.key.shape()[2];
  ops::require((keys == tokens.count()) | (keys == 0), "there are {} queries, but {} new keys",
               to_string(tokens.count()), to_string(keys));
  ops::check_shape(node.input(kKey), {tokens.batch(), keys, simplify(key_heads * tokens.query.shape()[3])},
                   "the key");
  ops::check_shape(node.input(kValue), node.input(kKey).shape(), "the value");
  return tokens;
}

void normalize_heads(Node& node, Tokens& tokens) {
  const double epsilon = node.real("qk_norm_epsilon", 1e-6F);
  const double query_epsilon = node.real("q_norm_epsilon", epsilon);
  const double key_epsilon = node.real("k_norm_epsilon", epsilon);
  if (!node.has_input(kQueryNorm) && !node.has_input(kKeyNorm)) return;
  tokens.query = ops::rms_norm(tokens.query, node.input(kQueryNorm), -1, query_epsilon);
  tokens.key = ops::rms_norm(tokens.key, node.input(kKeyNorm), -1, key_epsilon);
}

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

/// How far each sequence has come. The tensors are int64 vectors over the batch.
struct Progress {
  /// No sequence is longer than this.
  Expr longest;
  Tensor lengths;
  /// The position of the first query.
  Tensor starts;
  /// This step's keys go to the positions from `past` up to `end`.
  Tensor past;
  Tensor end;
};

Tensor per_sequence(Node& node, Input index, const Tokens& tokens, std::string_view what) {
  const Tensor given = node.input(index);
  ops::check_integer(given, what);
  ops::require(element_count(given.shape()) == tokens.batch(),
               "{} has the shape {}, but the batch has {} sequences", what, to_string(given.shape()),
               to_string(tokens.batch()));
  return ops::cast(ops::reshape(given, {tokens.batch()}), DType::I64);
}

/// `most_past` is how many earlier tokens the cache can stand for, if there is a limit.
Progress read_progress(Node& node, const Tokens& tokens, const Expr& most_past) {
  ops::check_integer(node.input(kTotalLength), "total_sequence_length");
  const Expr longest = node.read_size(cast(DType::I64, node.scalar(kTotalLength)));
  const Expr& keys = tokens.key.shape()[2];
  ops::require(longest >= keys, "total_sequence_length is less than the {} new tokens", to_string(keys));
  const Tensor last = per_sequence(node, kLastPositions, tokens, "seqlens_k");
  const Tensor lengths = ops::unary(last, [](const Expr& v) { return v + 1; }, "lengths");

  if (node.has_input(kQueryLengths)) {
    const Tensor unpadded = per_sequence(node, kQueryLengths, tokens, "query_seqlens");
    const Tensor past = ops::subtract(lengths, unpadded);
    ops::require(keys == tokens.count(), "with query_seqlens, there must be a new key for each query");
    check_range(node, last, 0, simplify(longest - 1), "the seqlens_k value");
    check_range(node, unpadded, 0, tokens.count(), "the query_seqlens value");
    check_range(node, past, 0, most_past.defined() ? most_past : longest, "the number of cached tokens");
    return {longest, lengths, past, past, lengths};
  }
  const Expr available = most_past.defined() ? min(longest, most_past + keys) : longest;
  check_range(node, last, 0, simplify(available - 1), "the seqlens_k value");
  const auto before = [&](const Expr& count) {
    return ops::unary(lengths, [&](const Expr& length) { return max(length - count, 0); }, "past_lengths");
  };
  const Tensor past = before(keys);
  return {longest, lengths, can_prove_equal(keys, tokens.count()) ? past : before(tokens.count()), past,
          ops::unary(past, [&](const Expr& v) { return v + keys; }, "ends")};
}

/// [batch, 1, tokens], to broadcast over the heads.
Tensor token_positions(Node& node, const Tokens& tokens, const Progress& progress) {
  const Shape shape = {tokens.batch(), 1, tokens.count()};
  const Tensor table = node.input(kCosines);
  if (!node.has_input(kPositions)) {
    ops::check_rank(table, 2, "cos_cache");
    ops::require(progress.longest <= table.shape()[0],
                 "total_sequence_length exceeds the {} positions of cos_cache", to_string(table.shape()[0]));
    return compute(shape, [&](const Indices& at) { return progress.starts(at[0]) + at[2]; }, "positions");
  }
  const Tensor given = ops::cast(node.input(kPositions), DType::I64);
  ops::check_rank(given, 2, "position_ids");
  ops::require((given.shape()[0] == tokens.batch()) & (given.shape()[1] >= tokens.count()),
               "position_ids has the shape {}, but the query has {}", to_string(given.shape()),
               to_string(node.input(kQuery).shape()));
  // In a first prompt, every sequence counts up from the very first element.
  const Expr is_first_prompt = (progress.longest == tokens.count()) & !node.has_input(kQueryLengths);
  const auto element = [&](const Indices& at) {
    return select(is_first_prompt, given(0, 0) + at[2], given(at[0], at[2]));
  };
  Tensor positions = compute(shape, element, "positions");
  check_positions(node, positions, table);
  return positions;
}

void rotate_heads(Node& node, Tokens& tokens, const Progress& progress) {
  const bool interleaved = node.flag("rotary_interleaved");
  if (!node.flag("do_rotary")) {
    for (const Input unused : {kCosines, kSines, kPositions}) node.ignore_input(unused);
    return;
  }
  const Tensor positions = token_positions(node, tokens, progress);
  for (Tensor* x : {&tokens.query, &tokens.key}) {
    *x = rotate_at(*x, ops::first_rows(positions, x->shape()[2]), node.input(kCosines), node.input(kSines),
                   interleaved);
  }
}

ops::AttentionOptions read_options(Node& node, const Tokens& tokens, const Progress& progress) {
  const Expr& heads = tokens.query.shape()[1];
  ops::AttentionOptions options = {
      .scale = read_score_scale(node),
      .softcap = node.real("softcap", 0),
      .mask = read_attention_bias(node, kBias, {tokens.batch(), heads, tokens.count(), progress.longest}),
      .key_counts = progress.lengths,
      .position_offsets = progress.starts,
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
    return ops::extend_cache(cache, fresh, progress.past, progress.end,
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
  if (step != 0) outputs.push_back(step == 1 ? ops::mask_scores(steps[1], options, 0) : steps[3]);
  return outputs;
}

// The cache holds only the latest tokens. This step's join them in a longer copy, whose end is then kept.
Outputs attend_with_sliding_cache(Node& node, const Tokens& tokens, const Progress& progress) {
  const Expr capacity = node.input(kPastKey).shape()[2];
  const int64_t window = node.integer("local_window_size", -1);
  ops::require((capacity >= window) & (window > 0), "a sliding cache of {} tokens cannot hold a window of {}",
               to_string(capacity), window);
  if (node.integer("qk_output", 0) != 0)
    fail<UnsupportedError>("qk_output is not supported with a sliding cache");

  // When the cache overflows, it drops as many tokens as leave room for a window.
  const Expr stride = max(capacity - window + 1, 1);
  const auto dropped_by = [&](const Expr& length) {
    return ceil_div(max(length - capacity, 0), stride) * stride;
  };
  const Tensor dropped = ops::unary(progress.past, dropped_by, "dropped");
  const auto as_row = [&](const Tensor& position) { return ops::subtract(position, dropped); };
  const Expr rows = simplify(capacity + tokens.key.shape()[2]);
  const Tensor key =
      ops::extend_cache(node.input(kPastKey), tokens.key, as_row(progress.past), as_row(progress.end), rows);
  const Tensor value = ops::extend_cache(node.input(kPastValue), tokens.value, as_row(progress.past),
                                         as_row(progress.end), rows);

  ops::AttentionOptions options = read_options(node, tokens, progress);
  options.key_counts = as_row(progress.lengths);
  options.position_offsets = as_row(progress.starts);
  if (options.mask.defined()) {
    const Shape scores = ops::spliced(tokens.query.shape(), 3, 1, {progress.longest});
    options.mask = ops::shift_back(ops::broadcast_to(options.mask, scores), 3, dropped, rows);
  }
  const Tensor evicted = as_row(ops::unary(progress.lengths, dropped_by, "dropped"));
  return {ops::merge_heads(ops::attention(tokens.query, key, value, options).output),
          ops::shift_back(key, 2, evicted, capacity), ops::shift_back(value, 2, evicted, capacity)};
}

}  // namespace

Outputs import_group_query_attention(Node& node) {
  refuse_quantized_cache(node);
  Tokens tokens = read_tokens(node);
  const Tensor cache = read_cache(node, kPastKey, tokens.key);
  ops::check_rank(cache, 4, "past_key");
  ops::check_shape(read_cache(node, kPastValue, tokens.value), cache.shape(), "past_value");
  const bool slides = node.flag("sliding_window_cache");
  const Progress progress = read_progress(node, tokens, slides ? Expr() : cache.shape()[2]);
  normalize_heads(node, tokens);
  rotate_heads(node, tokens, progress);
  return slides ? attend_with_sliding_cache(node, tokens, progress)
                : attend_with_whole_cache(node, tokens, progress);
}

}  // namespace kiln::onnx
