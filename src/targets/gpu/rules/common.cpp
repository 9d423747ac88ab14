#include "targets/gpu/rules/common.h"

#include <bit>

#include "arith/simplify.h"
#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/feeders.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kLargestGroup = 512;

/// Small groups for few items, so that every unit gets some and the last group is not mostly idle.
int64_t choose_group_size(Schedule& s, int64_t items, int64_t most, const TargetInfo& target) {
  const int64_t wave = threads_up_to(target.wave_size, target);
  int64_t size = std::max(threads_up_to(most, target), wave);
  const auto is_too_large = [&] {
    return items < size * target.compute_units || (round_up(items, size) - items) * 16 > items;
  };
  while (size > wave && is_too_large()) size /= 2;
  const auto all = std::max(static_cast<int64_t>(std::bit_ceil<uint64_t>(items)), wave);
  return choose_afresh(s, "group",
                       scaled_options(size, wave, std::min(all, threads_up_to(kLargestGroup, target))));
}

}  // namespace

int64_t lanes_for(DType dtype, const TargetInfo& target) {
  if (target.has_images) return kTexelLanes;
  constexpr int kWidestAccess = 16;
  return kWidestAccess / std::max(size_of(dtype), 2);
}

int64_t lanes_for(const Stage& stage, const TargetInfo& target) {
  int64_t lanes = lanes_for(stage.output().dtype(), target);
  for (const Expr& load : stage.loads()) {
    if (load.dtype() == DType::F16) lanes = lanes_for(DType::F16, target);
  }
  return lanes;
}

int64_t lanes_dividing(const Expr& extent, int64_t lanes) {
  while (lanes > 1 && !can_prove(extent % lanes == 0)) lanes /= 2;
  return lanes;
}

int64_t threads_up_to(int64_t wanted, const TargetInfo& target) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, target.max_threads)));
}

int64_t threads_to_fill(const TargetInfo& target) {
  constexpr int64_t kThreadsPerUnit = 512;
  return target.compute_units * kThreadsPerUnit;
}

bool moves_by_one(const Stage& stage, const Expr& load, const Axis& axis) {
  // The lanes of a panel are its last dimension.
  if (load->buffer()->panel_width && uses(load->operands.back(), axis.var)) return true;
  return stride_of(stage, load, axis.var) == 1;
}

bool reads_across(const Stage& stage) {
  const auto results = contiguous_axis(stage);
  if (!results || stage.loads().empty()) return false;
  const Expr largest = std::ranges::max(
      stage.loads(), {}, [&](const Expr& load) { return typical_count(axes_used(load, stage.all_axes())); });
  const auto is_contiguous = [&](const Axis& axis) { return moves_by_one(stage, largest, axis); };
  return is_contiguous(stage.axes[*results]) && std::ranges::none_of(stage.reduce_axes(), is_contiguous);
}

void bind_to_grid(Schedule& s, const std::vector<LoopRef>& loops, int64_t most, const TargetInfo& target) {
  // With symbolic extents the proof may be out of reach for all the loops together, but not for the first
  // few.
  for (std::vector<LoopRef> outer = loops;; outer.pop_back()) {
    const bool is_bound = try_steps(s, [&](Schedule& t) {
      const LoopRef items = outer.empty() ? t.add_unit_loop(loops[0]) : as_one(t, outer);
      const int64_t size = choose_group_size(t, typical_extent(t, items), most, target);
      const auto [groups, threads] = split_in_two(t, items, size);
      t.bind(groups, ThreadAxis::BlockX);
      t.bind(threads, ThreadAxis::ThreadX);
    });
    if (is_bound || outer.empty()) return;
  }
}

void inline_maps_into(Schedule& s, BlockRef root) {
  // A map that leads to the root through a reduction stays, unless that reduction is computed with it.
  const auto feeders = find_feeders(s, root, [](const Feeder& feeder) { return feeder.stage.is_map(); });
  for (const Feeder& feeder : std::span(feeders).subspan(1)) {
    if (can_inline_cheaply(s, feeder.block)) s.compute_inline(feeder.block);
  }
}

BlockRef absorb_epilogue(Schedule& s, BlockRef copy) {
  for (auto next = epilogue_of(s, copy); next && can_inline_cheaply(s, copy); next = epilogue_of(s, copy)) {
    s.compute_inline(std::exchange(copy, *next));
  }
  return copy;
}

bool with_epilogue_if_possible(Schedule& s, FunctionRef<void(Schedule&, bool)> steps) {
  return try_steps(s, [&](Schedule& t) { steps(t, true); }) ||
         try_steps(s, [&](Schedule& t) { steps(t, false); });
}

}  // namespace kiln::gpu
