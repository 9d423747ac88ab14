#include "targets/cpu/rules.h"

#include <bit>
#include "compute/dot.h"
#include "support/containers.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/register_tile.h"

namespace kiln::cpu {

std::span<const Rule> rules() {
  static const std::vector<Rule> all = {
      {"guarded-transform", schedule_guarded_transform},
      {"attention-in-blocks", schedule_attention_in_blocks},
      {"decoding", schedule_decoding},
      {"attention", schedule_attention},
      {"chain", schedule_chain},
      {"matmul", schedule_matmul},
      {"window", schedule_window},
      {"reduction", schedule_reduction},
      {"transform", schedule_transform},
      {"injective", schedule_map},
      {"procedure", schedule_procedure},
      {"fallback", schedule_anything},
  };
  return all;
}

// A reduction of one value runs in the kernel of its readers. One of several, such as a tensor's range, has a
// kernel to itself.
int64_t reduction_parts(const Stage& stage) {
  // A panel of a very deep product would not stay in the cache for its rows.
  if (const auto product = match_contraction(stage); product && has_column_vectors(*product)) {
    constexpr int64_t kDepthOfPart = 2048;
    constexpr int64_t kManyRows = 100;
    constexpr int64_t kFewRows = 16;
    const int64_t steps = typical_count(product->steps());
    const int64_t rows = typical_count(product->rows());
    const int64_t parts = steps / kDepthOfPart;
    // The gradient of a weight runs over a whole batch, and has few results for that.
    const bool is_deep = product->right.panel_width() ? product->window.empty() && rows >= kManyRows
                                                      : steps >= 2 * rows && rows >= kFewRows;
    return parts >= 3 && is_deep && equal(product->right.value, product->right.load) ? parts : 1;
  }
  constexpr int64_t kParts = 16;
  constexpr int64_t kFewestSteps = 1 << 15;
  const bool is_long =
      std::ranges::none_of(stage.axes, is_real) && typical_count(stage.reduce_axes()) >= kFewestSteps;
  return is_long && stage.outputs.size() > 1 ? kParts : 1;
}

std::vector<int64_t> panel_widths(const Stage& stage, const TargetInfo& target) {
  const auto product = match_contraction(stage);
  if (!product || !has_column_vectors(*product)) return {lanes_for(stage, target)};
  std::vector<int64_t> widths;
  for (const RegisterTile& tile : rank_tiles(*product, target)) append_unique(widths, tile.columns);
  // Narrow weights are to stay small, so few columns get no filler where they make whole vectors by
  // themselves.
  const int64_t columns = vector_axis(*product).extent.as_int().value_or(0);
  if (dot_group(*product) && columns < widths.front() && std::has_single_bit(static_cast<uint64_t>(columns)))
    return {columns};
  return widths;
}

}  // namespace kiln::cpu
