#include "targets/cpu/rules.h"

#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/register_tile.h"

namespace kiln::cpu {

std::span<const Rule> rules() {
  static const std::vector<Rule> all = {
      {"attention", schedule_attention}, {"matmul", schedule_contraction},  {"window", schedule_window},
      {"reduction", schedule_reduction}, {"transform", schedule_transform}, {"injective", schedule_map},
      {"fallback", schedule_anything},
  };
  return all;
}

int64_t panel_width(const Stage& stage, const TargetInfo& target) {
  const auto contraction = match_contraction(stage);
  return contraction ? choose_tile(*contraction, target).columns : lanes_for(stage, target);
}

}  // namespace kiln::cpu
