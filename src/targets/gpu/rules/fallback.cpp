// Whatever no other rule takes, such as a scan or a scatter: a thread for each independent point.
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/common.h"

namespace kiln::gpu {

bool schedule_anything(Schedule& s, BlockRef block, const TargetInfo& target) {
  std::vector<LoopRef> loops = s.get_loops(block);
  loops.insert(loops.begin(), loops.empty() ? s.add_unit_loop(block) : s.add_unit_loop(loops[0]));
  loops.erase(std::ranges::find_if(loops, [&](LoopRef loop) { return s.describe(loop).is_reduction; }),
              loops.end());
  bind_to_grid(s, loops, 64, target);
  return true;
}

}  // namespace kiln::gpu
