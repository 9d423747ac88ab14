#pragma once

#include "onnx/node.h"
#include "ops/products/attention.h"

/// What a GroupQueryAttention node is told of the step that it is to take.
namespace kiln::onnx::decoder_step {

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

/// How far each sequence has come.
struct Progress {
  /// No sequence is longer than this.
  Expr longest;
  /// The tokens so far, with this step's.
  ops::PerSequence length;
  ops::PerSequence first_query;
  /// This step's keys take the positions from `first_key` up to `end`, padding included.
  ops::PerSequence first_key;
  ops::PerSequence end;
};

Tokens read_tokens(Node& node);

/// `most_past` is how many earlier tokens the cache can stand for, or undefined if there is no limit.
Progress read_progress(Node& node, const Tokens& tokens, const Expr& most_past);

/// Normalises and rotates the queries and the keys, as far as the node asks for that.
Tokens encode_heads(Node& node, Tokens tokens, const Progress& progress);

}  // namespace kiln::onnx::decoder_step
