#include "compute/attention.h"

#include <algorithm>

#include "compute/pattern.h"

namespace kiln {

std::optional<Attention> match_attention(std::span<const Stage> stages) {
  const auto scores = match_contraction(stages.front());
  if (!scores || scores->pattern() != Pattern::Contraction) return std::nullopt;

  // What follows from the scores, and which stage writes it.
  BufferMap<size_t> writers = {{stages.front().output(), 0}};
  bool has_reduction = false;
  for (size_t i = 1; i < stages.size(); ++i) {
    const Stage& stage = stages[i];
    const auto follows = [&](const Buffer& input) { return writers.contains(input); };
    if (std::ranges::none_of(stage.inputs(), follows)) continue;

    const Pattern pattern = pattern_of(stage);
    if (pattern == Pattern::Contraction) {
      const Contraction mix = match_contraction(stage).value();
      const auto weights = writers.find(mix.left.buffer());
      if (!has_reduction || weights == writers.end() || !stages[weights->second].is_map()) break;
      return Attention{*scores, weights->second, mix, i};
    }
    has_reduction |= pattern == Pattern::Reduction;
    for (const Buffer& output : stage.outputs) writers.emplace(output, i);
  }
  return std::nullopt;
}

}  // namespace kiln
