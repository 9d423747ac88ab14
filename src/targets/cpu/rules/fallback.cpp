// Whatever no other rule takes keeps its loops as they are, with the outer spatial ones in parallel.
#include "support/containers.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {

bool schedule_anything(Schedule& s, BlockRef block, const TargetInfo&) {
  const std::vector<LoopRef> loops = s.get_loops(block);
  const auto reduction =
      std::ranges::find_if(loops, [&](LoopRef loop) { return s.describe(loop).is_reduction; });
  parallelize_outer(s, {loops.begin(), reduction},
                    typical(element_count(s.describe(block).writes[0].shape())));
  return true;
}

}  // namespace kiln::cpu
