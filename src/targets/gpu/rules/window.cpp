// Pooling and depthwise convolution. A thread keeps one vector of channels, for a short run of outputs, in
// registers. Padding is inlined, so it costs no kernel and a maximum never sees a zero from the sampler.
#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "targets/choices.h"
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/common.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMaxRun = 4;
constexpr int64_t kMaxUnrolledTaps = 7;
/// Few windows as large as this are better reduced by a group each.
constexpr int64_t kLargeWindow = 256;

/// Neighbouring outputs share the reads of one line of the window, but fewer threads run.
int64_t choose_run(Schedule& s, LoopRef outputs, int64_t items, const TargetInfo& target) {
  const int64_t extent = s.describe(outputs).extent.as_int().value_or(1);
  int64_t run = std::clamp<int64_t>(items / threads_to_fill(target), 1, kMaxRun);
  while (run > 1 && extent % run != 0) --run;
  const auto runs = std::to_array<int64_t>({run, 4, 2, 3, 7, 1});
  return choose_afresh(s, "run", filter(runs, [&](int64_t length) { return extent % length == 0; }));
}

}  // namespace

bool schedule_window(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  const auto channel = stage && stage->outputs.size() == 1 ? contiguous_axis(*stage) : std::nullopt;
  if (!channel || pattern_of(*stage) != Pattern::Window) return false;
  const int64_t lanes = target.has_images
                            ? kTexelLanes
                            : lanes_dividing(stage->axes[*channel].extent, lanes_for(DType::F32, target));
  const int64_t items = typical_count(stage->axes) / lanes;
  if (typical_count(stage->reduce_axes()) >= kLargeWindow && items < threads_to_fill(target)) {
    return false;
  }

  inline_padding(s, block);
  return with_epilogue_if_possible(s, [&](Schedule& t, bool fuses) {
    const BlockRef copy = t.cache_write(block);
    const BlockRef result = fuses ? absorb_epilogue(t, copy) : copy;
    OwnLoops loops = own_loops(t, block);
    std::vector<LoopRef> outer = real_loops(t, loops.spatial);
    const std::vector<LoopRef> units = unit_loops(t, loops.spatial);
    const auto [vectors, lane] = split_in_two(t, outer.back(), lanes);
    outer.pop_back();
    std::vector<LoopRef> registers = {lane};
    // In an image the texels of a line lie together. So a thread's run goes down a column, and neighbouring
    // threads take neighbouring columns.
    const bool runs_down = target.has_images && outer.size() > 1;
    if (runs_down) std::ranges::reverse(loops.reduction);
    if (!outer.empty()) {
      LoopRef& along = outer.end()[runs_down ? -2 : -1];
      const auto [runs, output] = split_in_two(t, along, choose_run(t, along, items, target));
      along = runs;
      registers.insert(registers.begin(), output);
    }
    outer.insert(target.has_images ? outer.begin() : outer.end(), vectors);
    outer = concatenated(units, outer);
    t.reorder(concatenated(concatenated(outer, loops.reduction), registers));
    t.reverse_compute_at(result, outer.back());
    keep_in_registers(t, registers);
    keep_in_registers(t, loops_inside(t, result, outer.back()));
    const std::vector<LoopRef> taps = real_loops(t, loops.reduction);
    const bool has_few_taps = !taps.empty() && is_short(t, taps.back(), kMaxUnrolledTaps);
    if (has_few_taps && choose_whether(t, "unroll_taps", true)) t.unroll(taps.back());
    bind_to_grid(t, outer, 128, target);
  });
}

}  // namespace kiln::gpu
