#include "targets/tiles.h"

#include "arith/access.h"
#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// Whether the axes from `first` on can be one loop with no division in it.
bool can_fuse_from(const Stage& stage, size_t first) {
  const std::vector<Axis> inner(stage.axes.begin() + static_cast<ptrdiff_t>(first), stage.axes.end());
  const Axis fused{make_var("fused"), element_count(extents_of(inner))};
  const Substitution digits = pair_up(vars_of(inner), delinearize(fused.var, extents_of(inner)));
  const Expr value = substitute(stage.value(), digits);
  Analyzer analyzer(concatenated(stage.axes, {fused}));
  const Expr without_loads = rewrite(value, [&](const Expr& node) {
    if (node->op != Op::Load ||
        !stride_along(address_of(node->buffer(), node->operands, analyzer), fused.var)) {
      return node;
    }
    return make_var("element", node->type);
  });
  // A result that lies within another tensor may have gaps between its rows.
  const Indices element = substitute(vars_of(stage.axes), digits);
  const bool has_gaps =
      stage.output()->strides && !stride_along(address_of(stage.output(), element, analyzer), fused.var);
  return !has_gaps && !uses(without_loads, fused.var);
}

}  // namespace

int64_t work_of(const Stage& stage) {
  constexpr int64_t kMostPoints = int64_t{1} << 31;
  const int64_t points = ample(element_count(extents_of(stage.all_axes())));
  const auto per_point =
      static_cast<int64_t>(stage.loads().size()) + (stage.is_definition() ? cost_of(stage.value()) : 0) + 1;
  return std::min(points, kMostPoints) * per_point;
}

LoopRef as_one(Schedule& s, const std::vector<LoopRef>& loops) {
  return loops.size() == 1 ? loops[0] : s.fuse(loops);
}

std::vector<LoopRef> leading_loops(const std::vector<LoopRef>& loops, size_t count) {
  return {loops.begin(), loops.begin() + static_cast<ptrdiff_t>(count)};
}

void unroll_outer(Schedule& s, const std::vector<LoopRef>& tile) {
  for (const LoopRef loop : std::span(tile).first(tile.size() - 1)) s.unroll(loop);
}

void keep_in_registers(Schedule& s, const std::vector<LoopRef>& tile) {
  unroll_outer(s, tile);
  s.vectorize(tile.back());
}

int64_t even_piece(int64_t extent, int64_t most) {
  return extent < 1 ? 1 : ceil_div(extent, ceil_div(extent, most));
}

std::optional<BlockRef> epilogue_of(const Schedule& s, BlockRef block) {
  return contains(s.get_output_blocks(), block) ? std::nullopt : follower_of(s, block);
}

std::optional<BlockRef> follower_of(const Schedule& s, BlockRef block) {
  const std::vector<BlockRef> consumers = s.get_consumers(block);
  if (consumers.size() != 1 || !is_untouched(s, consumers[0])) return std::nullopt;
  const auto stage = stage_of(s, consumers[0]);
  if (!stage || !stage->is_map()) return std::nullopt;
  const std::vector<Tensor> results = s.describe(block).writes;
  const auto follows = [&](const Expr& load) {
    return !contains(results, load->buffer()) || reads_once(*stage, load);
  };
  return std::ranges::all_of(stage->loads(), follows) ? std::optional(consumers[0]) : std::nullopt;
}

std::vector<LoopRef> loops_inside(const Schedule& s, BlockRef block, LoopRef loop) {
  const std::vector<LoopRef> all = s.get_loops(block);
  return {std::ranges::find(all, loop) + 1, all.end()};
}

void inline_padding(Schedule& s, BlockRef block) {
  for (const BlockRef producer : s.get_producers(block)) {
    const auto stage = stage_of(s, producer);
    const bool is_ours = is_untouched(s, producer) && s.get_consumers(producer).size() == 1;
    if (stage && is_padding(*stage) && is_ours) {
      try_steps(s, [&](Schedule& t) { t.compute_inline(producer); });
    }
  }
}

size_t start_of_run(const Stage& stage, size_t last) {
  size_t first = last;
  while (first > 0 && can_fuse_from(stage, first - 1)) --first;
  return first;
}

std::optional<size_t> crossing_axis(const Stage& stage, size_t last, int64_t lanes) {
  for (const Expr& load : stage.loads()) {
    // A stride that is no constant is an open extent, or an uneven step.
    if (stride_of(stage, load, stage.axes[last].var).value_or(lanes) < lanes) continue;
    for (size_t axis = 0; axis < last; ++axis) {
      if (stride_of(stage, load, stage.axes[axis].var) == 1) return axis;
    }
  }
  return std::nullopt;
}

}  // namespace kiln
