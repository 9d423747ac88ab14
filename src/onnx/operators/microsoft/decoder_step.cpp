// A cache's extent is only its capacity. What it holds is told by data, for each sequence of the batch:
//
//   length = seqlens_k + 1
//   past   = length - min(S, length)
//
// S is the number of this step's tokens, and a sequence that is shorter than that is a padded prompt. With
// query_seqlens, any step may be padded, and that input takes the place of the minimum.
#include "onnx/operators/microsoft/decoder_step.h"

#include "onnx/data_checks.h"
#include "onnx/operators/microsoft/attention_parts.h"
#include "ops/check.h"
#include "ops/reductions/normalize.h"
#include "ops/views/view.h"

namespace kiln::onnx::decoder_step {
namespace {

ops::PerSequence per_sequence(Node& node, Input index, const Expr& batch, std::string_view what) {
  const Tensor given = node.input(index);
  ops::check_integer(given, what);
  ops::require(element_count(given.shape()) == batch, "{} has the shape {}, but the batch has {} sequences",
               what, given.shape(), batch);
  return [flat = ops::reshape(given, {batch})](const Expr& n) { return cast(DType::I64, flat(n)); };
}

/// Of the first `count` tokens, as [batch, 1, count] to broadcast over the heads.
Tensor positions(Node& node, const Progress& progress, const Expr& count) {
  const Shape query = node.input(kQuery).shape();
  const auto element = [&](const Indices& at) {
    if (!node.has_input(kPositions)) return progress.first_query(at[0]) + at[2];
    // In a first prompt, every sequence counts up from the very first element.
    const Expr is_first_prompt = (progress.longest == query[1]) & !node.has_input(kQueryLengths);
    const auto given = [&](const Expr& n, const Expr& i) {
      return cast(DType::I64, node.input(kPositions)(n, i));
    };
    return select(is_first_prompt, given(0, 0) + at[2], given(at[0], at[2]));
  };
  return compute({query[0], 1, count}, element, "positions");
}

void check_angles(Node& node, const Tokens& tokens, const Progress& progress) {
  const Tensor table = node.input(kCosines);
  ops::check_rank(table, 2, "cos_cache");
  if (!node.has_input(kPositions)) {
    ops::require(progress.longest <= table.shape()[0],
                 "total_sequence_length exceeds the {} positions of cos_cache", table.shape()[0]);
    return;
  }
  const Tensor given = node.input(kPositions);
  ops::check_rank(given, 2, "position_ids");
  ops::require((given.shape()[0] == tokens.batch()) & (given.shape()[1] >= tokens.count()),
               "position_ids has the shape {}, but the query has {}", given.shape(),
               node.input(kQuery).shape());
  check_positions(node, positions(node, progress, tokens.count()), table);
}

void normalize_heads(Node& node, Tokens& tokens) {
  const double epsilon = node.real("qk_norm_epsilon", 1e-6F);
  const double query_epsilon = node.real("q_norm_epsilon", epsilon);
  const double key_epsilon = node.real("k_norm_epsilon", epsilon);
  if (!node.has_input(kQueryNorm) && !node.has_input(kKeyNorm)) return;
  tokens.query = ops::rms_norm(tokens.query, node.input(kQueryNorm), -1, query_epsilon);
  tokens.key = ops::rms_norm(tokens.key, node.input(kKeyNorm), -1, key_epsilon);
}

}  // namespace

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
               tokens.count(), keys);
  ops::check_shape(node.input(kKey), {tokens.batch(), keys, simplify(key_heads * tokens.query.shape()[3])},
                   "the key");
  ops::check_shape(node.input(kValue), node.input(kKey).shape(), "the value");
  return tokens;
}

Progress read_progress(Node& node, const Tokens& tokens, const Expr& most_past) {
  const Expr longest = read_length(node, kTotalLength, "total_sequence_length");
  const Expr keys = tokens.key.shape()[2];
  ops::require(longest >= keys, "total_sequence_length is less than the {} new tokens", keys);
  const auto last = per_sequence(node, kLastPositions, tokens.batch(), "seqlens_k");
  const auto length = [=](const Expr& n) { return last(n) + 1; };

  if (node.has_input(kQueryLengths)) {
    ops::require(keys == tokens.count(), "with query_seqlens, there must be a new key for each query");
    const auto unpadded = per_sequence(node, kQueryLengths, tokens.batch(), "query_seqlens");
    const auto past = [=](const Expr& n) { return length(n) - unpadded(n); };
    check_range(node, node.input(kLastPositions), 0, simplify(longest - 1), "the seqlens_k value");
    check_range(node, node.input(kQueryLengths), 0, keys, "the query_seqlens value");
    check_range(node,
                compute(
                    {tokens.batch()}, [&](const Indices& at) { return past(at[0]); }, "past"),
                0, most_past.defined() ? most_past : longest, "the number of cached tokens");
    return {longest, length, past, past, length};
  }
  const Expr available = most_past.defined() ? min(longest, most_past + keys) : longest;
  check_range(node, node.input(kLastPositions), 0, simplify(available - 1), "the seqlens_k value");
  const auto start_of_last = [=](const Expr& count) {
    return [=](const Expr& n) { return max(length(n) - count, 0); };
  };
  return {longest, length, start_of_last(tokens.count()), start_of_last(keys),
          [=](const Expr& n) { return max(length(n), keys); }};
}

Tokens encode_heads(Node& node, Tokens tokens, const Progress& progress) {
  normalize_heads(node, tokens);
  const bool interleaved = node.flag("rotary_interleaved");
  if (!node.flag("do_rotary")) {
    for (const Input unused : {kCosines, kSines, kPositions}) node.ignore_input(unused);
    return tokens;
  }
  check_angles(node, tokens, progress);
  for (Tensor* x : {&tokens.query, &tokens.key}) {
    *x = rotate_at(*x, positions(node, progress, x->shape()[2]), node.input(kCosines), node.input(kSines),
                   interleaved);
  }
  return tokens;
}

}  // namespace kiln::onnx::decoder_step
