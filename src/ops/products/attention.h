#pragma once

#include <functional>
#include <optional>

#include "kiln/ops.h"

namespace kiln::ops {

// Operands are [batch, heads, length, width].

/// From [batch, length, heads * width], and back.
Tensor split_heads(const Tensor& x, int64_t heads);
Tensor merge_heads(const Tensor& x);

/// An int64 for each sequence of a batch. As a formula and not a tensor, it needs no kernel of its own.
using PerSequence = std::function<Expr(const Expr& sequence)>;

struct AttentionOptions {
  /// Of the scores. The default is 1 / sqrt(width).
  std::optional<double> scale;
  /// If positive, the scores become `softcap * tanh(score / softcap)`.
  double softcap = 0;
  /// Broadcasts to the scores, but hides the keys beyond its last axis. A boolean one hides keys where it is
  /// false, and any other is added.
  Tensor mask;
  /// Optional: how many keys come before the padding.
  PerSequence key_count;
  /// The position of the first query among the keys.
  PerSequence first_position = [](const Expr&) { return Expr(0); };
  /// How far a query sees before and after its own position.
  std::optional<int64_t> reach_before;
  std::optional<int64_t> reach_after;
  /// For each head, the score of one more key, which takes its share of the weight but has no value.
  Tensor sinks;
  bool double_softmax = false;
};

struct Attention {
  enum Step : uint8_t { kScaled, kCapped, kMasked, kWeights };

  Tensor output;
  /// The scores after each `Step`, which some operators give as outputs.
  std::vector<Tensor> steps;
};

/// Consecutive query heads share a head of keys and values. A query that sees no key gives zeros.
Attention attention(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options);

/// The scores with the mask added, and `unseen` for the keys that their position hides from a query.
Tensor mask_scores(const Tensor& scores, const AttentionOptions& options, double unseen);

/// A recurrence that keeps the sum of the outer products of keys and values: [batch, heads, key width, value
/// width]. It has the heads of the value, and operands with more or fewer are shared by consecutive ones.
struct LinearAttention {
  Tensor query;
  Tensor key;
  Tensor value;
  /// Optional: the logarithm of the share of each row, or of all rows, that lasts through a step.
  Tensor decay;
  /// Optional, of width 1: with it, the state takes in this share of the error in what it recalls for the
  /// key.
  Tensor rate;

  Shape state_shape() const;
  /// The state after the token at `time`.
  Tensor update(const Tensor& state, const Expr& time) const;
  /// What the query at `time` reads from it: [batch, heads, value width].
  Tensor read(const Tensor& state, const Expr& time) const;
};

/// Turns pairs of the first `2 * n` elements of the last axis, by angles whose cosines and sines broadcast to
/// [..., n]. A pair is two neighbours if `interleaved`, and otherwise has an element from each half.
Tensor rotate_pairs(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved);

}  // namespace kiln::ops
