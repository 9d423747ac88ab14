#include "targets/gpu/rules.h"

#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/gpu/rules/common.h"
#include "targets/gpu/rules/product.h"

namespace kiln::gpu {

std::span<const Rule> rules() {
  static const std::vector<Rule> all = {
      {"guarded-transform", schedule_guarded_transform},
      {"attention-in-blocks", schedule_attention_in_blocks},
      {"attention", schedule_attention},
      {"matvec", schedule_matvec},
      {"tensor-cores", schedule_tensor_cores},
      {"shared-tiles", schedule_shared_tiles},
      {"register-tiles", schedule_register_tiles},
      {"window", schedule_window},
      {"reduction", schedule_reduction},
      {"transform", schedule_transform},
      {"transpose", schedule_transpose},
      {"injective", schedule_map},
      {"fallback", schedule_anything},
  };
  return all;
}

std::vector<int64_t> panel_widths(const Stage& stage, const TargetInfo& target) {
  if (const auto product = target.has_tensor_cores ? match_contraction(stage) : std::nullopt;
      product && product->pattern() == Pattern::Contraction) {
    // Tensor cores take bytes only if each column's lie together.
    if (is_integer(stage.output().dtype()) && product->steps().size() > 1 && !is_row_major(*product))
      return {1};
    // Codes are read 16 at a time, and a group that has only so many columns still reads whole sectors.
    if (is_float(stage.output().dtype()) && size_of(product->right.load.dtype()) == 1) return {kCodesAtOnce};
  }
  // Neighbouring threads read neighbouring columns, and every row starts a whole vector.
  return {round_up(typical(stage.axes[contiguous_axis(stage).value()].extent),
                   target.has_images ? kTexelLanes : 8)};
}

int64_t reduction_parts(const Stage& stage, const TargetInfo& target) {
  if (stage.is_symbolic() || pattern_of(stage) == Pattern::Window) return 1;
  struct Share {
    /// How many results one group computes.
    int64_t results;
    /// The fewest steps that are worth a part.
    int64_t steps;
  };
  constexpr Share kAlongRows = {1, 4096};
  constexpr Share kAcrossRows = {32, 1024};
  constexpr Share kInTiles = {int64_t{32} * 32, 256};
  Share share = reads_across(stage) ? kAcrossRows : kAlongRows;
  if (const auto product = match_contraction(stage); product && has_tiles(*product)) share = kInTiles;

  const int64_t groups = std::max<int64_t>(ceil_div(typical_count(stage.axes), share.results), 1);
  const int64_t depth = typical_count(stage.reduce_axes());
  return depth < 4 * share.steps ? 1 : std::min(target.compute_units / groups, depth / share.steps);
}

}  // namespace kiln::gpu
