// Elementwise work, copies and changes of layout: a thread for each vector or texel of the result.
#include "compute/pattern.h"
#include "support/containers.h"
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/common.h"

namespace kiln::gpu {

bool schedule_map(Schedule& s, BlockRef block, const TargetInfo& target) {
  if (!stage_of(s, block) || !stage_of(s, block)->is_map()) return false;
  inline_maps_into(s, block);
  const Stage stage = stage_of(s, block).value();
  const auto last = contiguous_axis(stage);
  if (!last) return schedule_anything(s, block, target);

  // A vector runs on into the next row where it can. A texel never does: it has filler lanes instead.
  int64_t lanes = lanes_for(stage, target);
  const Expr& row = stage.axes[*last].extent;
  const size_t first =
      target.has_images || lanes_dividing(row, lanes) == lanes ? *last : start_of_run(stage, *last);
  const Expr run =
      element_count(extents_of({stage.axes.begin() + static_cast<ptrdiff_t>(first), stage.axes.end()}));
  if (!target.has_images && first > 0) lanes = lanes_dividing(run, lanes);

  std::vector<LoopRef> items = own_loops(s, block).spatial;
  const LoopRef elements = as_one(s, {items.begin() + static_cast<ptrdiff_t>(first), items.end()});
  const auto [vectors, lane] = split_in_two(s, elements, lanes);
  items.resize(first);
  s.vectorize(lane);
  bind_to_grid(s, concatenated(items, {vectors}), 256, target);
  return true;
}

}  // namespace kiln::gpu
