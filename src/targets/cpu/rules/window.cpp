// Pooling and depthwise convolution. One vector of channels, for a short run of neighbouring outputs,
// stays in registers. Padding is inlined, and lowering keeps its tests out of the interior.
#include "targets/cpu/rules/window.h"

#include "arith/typical.h"
#include "support/containers.h"
#include "targets/choices.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kMaxRun = 8;
constexpr int64_t kMaxUnrolledTaps = 9;

const Axis& lane_axis(const Stage& stage) { return stage.axes[contiguous_axis(stage).value()]; }

/// Whether the input is contiguous along a reduction axis and not along the results, as for a filter with one
/// output over channels-last data. The reduction rule suits that better.
bool sums_along_vectors(const Stage& stage, int64_t lanes) {
  return std::ranges::any_of(stage.loads(), [&](const Expr& load) {
    const auto fills_vectors = [&](const Axis& step) {
      return typical(step.extent) >= lanes && stride_of(stage, load, step.var) == 1;
    };
    return slides(stage, load) && stride_of(stage, load, lane_axis(stage).var) != 1 &&
           std::ranges::any_of(stage.reduce_axes(), fills_vectors);
  });
}

/// Where the lanes are positions and not channels, and are far apart or of an open number, each copy of the
/// body would be gathers and masks. That is much code for little work.
bool is_worth_unrolling(const Stage& stage) {
  const Axis& across = lane_axis(stage);
  const auto moves_window = [&](const Expr& index) {
    return uses(index, across.var) && uses_any(index, vars_of(stage.reduce_axes()));
  };
  return std::ranges::all_of(stage.loads(), [&](const Expr& load) {
    return std::ranges::none_of(load->operands, moves_window) ||
           (is_const(across.extent) && stride_of(stage, load, across.var) == 1);
  });
}

}  // namespace

std::vector<LoopRef> tile_window(Schedule& s, BlockRef block, const TargetInfo& target, size_t kept) {
  const Stage stage = stage_of(s, block).value();
  const bool is_unrolled = is_worth_unrolling(stage);
  inline_padding(s, block);

  OwnLoops loops = own_loops(s, block);
  loops.spatial.erase(loops.spatial.begin(), loops.spatial.begin() + static_cast<ptrdiff_t>(kept));
  std::vector<LoopRef> outer = real_loops(s, loops.spatial);
  s.reorder(concatenated(unit_loops(s, loops.spatial), outer));
  const auto [vectors, lane] = split_in_two(s, outer.back(), lanes_for(stage, target), Tail::Peel);
  outer.pop_back();

  std::vector<LoopRef> registers = {lane};
  if (is_unrolled && !outer.empty()) {
    const int64_t width = typical_extent(s, outer.back());
    const auto lengths =
        scaled_options(even_piece(width, kMaxRun), 1, std::min(width, target.vector_registers / int64_t{2}));
    const auto [runs, output] = split_in_two(s, outer.back(), choose_afresh(s, "run", lengths), Tail::Peel);
    outer.back() = runs;
    registers.insert(registers.begin(), output);
  }
  outer.push_back(vectors);
  s.reorder(concatenated(concatenated(outer, loops.reduction), registers));
  finish_tiles_at(s, block, vectors, registers);
  keep_in_registers(s, registers);

  // Neighbouring outputs then share the loads of one row of the window.
  const std::vector<LoopRef> taps = real_loops(s, loops.reduction);
  if (is_unrolled && !taps.empty() && is_short(s, taps.back(), kMaxUnrolledTaps) &&
      choose_whether(s, "unroll", true)) {
    s.unroll(taps.back());
  }
  if (outer.size() > 1) outer.pop_back();
  return outer;
}

bool schedule_window(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  if (!stage || pattern_of(*stage) != Pattern::Window || !contiguous_axis(*stage) ||
      sums_along_vectors(*stage, lanes_for(*stage, target))) {
    return false;
  }
  parallelize_outer(s, tile_window(s, block, target), work_of(*stage));
  return true;
}

}  // namespace kiln::cpu
