#include "targets/gpu/rules.h"

#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/gpu/rules/common.h"
#include "targets/gpu/rules/product.h"
#include "targets/gpu/rules/register_tiles.h"

namespace kiln::gpu {

std::span<const Rule> rules() {
  static const std::vector<Rule> all = {
      {"guarded-transform", schedule_guarded_transform},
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
  const auto product = match_product(stage);
  if (product && is_a_cpu(target)) return map(register_tiles(*product, target), &TileShape::columns);
  // Neighbouring threads read neighbouring columns, and every row starts a whole vector.
  return {round_up(typical(stage.axes[contiguous_axis(stage).value()].extent),
                   has_images(target) ? kTexelLanes : 8)};
}

int64_t reduction_parts(const Stage& stage, const TargetInfo& target) {
  if (stage.reducer == nullptr || stage.is_symbolic() || is_a_cpu(target) ||
      pattern_of(stage) == Pattern::Window) {
    return 1;
  }
  const auto product = match_product(stage);
  // What one group computes, and the fewest steps that are worth a second launch.
  std::pair<int64_t, int64_t> group = {1, 4096};
  if (reads_across(stage)) group = {32, 1024};
  if (product && !product->is_vector()) group = {32 * 32, 256};
  const int64_t groups =
      std::max<int64_t>(ceil_div(typical(element_count(extents_of(stage.axes))), group.first), 1);
  const int64_t depth = typical(element_count(extents_of(stage.reduce_axes)));
  return depth < 4 * group.second ? 1 : std::min(target.compute_units / groups, depth / group.second);
}

}  // namespace kiln::gpu
