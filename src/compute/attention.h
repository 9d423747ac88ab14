#pragma once

#include <optional>
#include <span>

#include "compute/contraction.h"

namespace kiln {

/// Where only sizes can tell attention from two dense layers, anything wider than this is taken for a layer.
inline constexpr int64_t kWidestHead = 256;

/// A contraction, reductions and maps over its result, and a contraction of the rows that those leave. Stages
/// are given by their positions.
struct Attention {
  /// Of queries and keys.
  Contraction scores;
  /// The map that writes the second contraction's left operand.
  size_t weights_at;
  /// Of the weights and the values.
  Contraction mix;
  size_t mix_at;
};

/// The attention that begins with the first of `stages`, which are in an order that can run.
std::optional<Attention> match_attention(std::span<const Stage> stages);

}  // namespace kiln
