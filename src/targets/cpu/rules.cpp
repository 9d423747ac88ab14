#include "targets/cpu/rules.h"

#include "support/containers.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/register_tile.h"

namespace kiln::cpu {

std::span<const Rule> rules() {
  static const std::vector<Rule> all = {
      {"guarded-transform", schedule_guarded_transform},
      {"attention", schedule_attention},
      {"matmul", schedule_contraction},
      {"window", schedule_window},
      {"reduction", schedule_reduction},
      {"transform", schedule_transform},
      {"injective", schedule_map},
      {"fallback", schedule_anything},
  };
  return all;
}

std::vector<int64_t> panel_widths(const Stage& stage, const TargetInfo& target) {
  const auto contraction = match_contraction(stage);
  if (!contraction) return {lanes_for(stage, target)};
  std::vector<int64_t> widths;
  for (const RegisterTile& tile : rank_tiles(*contraction, target)) append_unique(widths, tile.columns);
  return widths;
}

}  // namespace kiln::cpu
