// Pooling and depthwise convolution. One vector of channels, for a short run of neighbouring outputs,
// stays in registers. Padding is inlined, and lowering keeps its tests out of the interior.
#include "support/containers.h"
#include "targets/choices.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kMaxRun = 8;
constexpr int64_t kMaxUnrolledTaps = 9;

}  // namespace

bool schedule_window(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  if (!stage || pattern_of(*stage) != Pattern::Window || !contiguous_axis(*stage)) return false;
  inline_padding(s, block);

  const OwnLoops loops = own_loops(s, block);
  const auto is_real = [&](LoopRef loop) { return !is_unit(s, loop); };
  std::vector<LoopRef> outer = filter(loops.spatial, is_real);
  s.reorder(concatenated(filter(loops.spatial, std::not_fn(is_real)), outer));
  const auto channels = s.split(outer.back(), {std::nullopt, lanes_for(*stage, target)}, Tail::Peel);
  outer.pop_back();

  std::vector<LoopRef> registers = {channels[1]};
  if (!outer.empty()) {
    const int64_t width = typical_extent(s, outer.back());
    const auto lengths =
        scaled_options(even_piece(width, kMaxRun), 1, std::min(width, target.vector_registers / int64_t{2}));
    const auto run = s.split(outer.back(), {std::nullopt, choose_afresh(s, "run", lengths)}, Tail::Peel);
    outer.back() = run[0];
    registers.insert(registers.begin(), run[1]);
  }
  outer.push_back(channels[0]);
  s.reorder(concatenated(concatenated(outer, loops.reduction), registers));
  finish_tiles_at(s, block, channels[0], registers);
  keep_in_registers(s, registers);

  // Neighbouring outputs then share the loads of one row of the window.
  const std::vector<LoopRef> taps = filter(loops.reduction, is_real);
  if (!taps.empty() && is_short(s, taps.back(), kMaxUnrolledTaps) && choose_whether(s, "unroll", true)) {
    s.unroll(taps.back());
  }
  if (outer.size() > 1) outer.pop_back();
  parallelize_outer(s, outer, work_of(*stage));
  return true;
}

}  // namespace kiln::cpu
