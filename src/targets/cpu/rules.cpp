#include "targets/cpu/rules.h"

#include <bit>
#include "compute/attention.h"
#include "compute/dot.h"
#include "support/containers.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/register_tile.h"

namespace kiln::cpu {

namespace {

/// A weight's gradient sums over a whole batch, and so is deep for its number of rows. So is attention's
/// second product, which must stay whole, but that has one axis of steps and is no wider than a head.
bool is_like_weight_gradient(const Contraction& product) {
  constexpr int64_t kFewestRows = 16;
  const int64_t rows = typical_count(product.rows());
  return rows >= kFewestRows && typical_count(product.steps()) >= 2 * rows &&
         (product.steps().size() > 1 || typical_count(product.columns()) > kWidestHead);
}

/// A very deep product is split, since one panel of it would not stay in the cache from one tile of rows to
/// the next.
int64_t product_parts(const Contraction& product) {
  constexpr int64_t kDepthOfPart = 2048;
  constexpr int64_t kManyRows = 100;
  const int64_t parts = typical_count(product.steps()) / kDepthOfPart;
  if (parts < 3 || !equal(product.right.value, product.right.load)) return 1;
  if (!product.right.panel_width()) return is_like_weight_gradient(product) ? parts : 1;
  return product.window.empty() && typical_count(product.rows()) >= kManyRows ? parts : 1;
}

}  // namespace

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
  if (const auto product = match_contraction(stage); product && has_column_vectors(*product))
    return product_parts(*product);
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
