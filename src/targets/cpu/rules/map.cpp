// Elementwise work and copies: vectors along the longest run that is contiguous in every tensor.
#include "arith/access.h"
#include "support/containers.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kVectorsPerTask = 64;
constexpr int64_t kCrossingRun = 32;

/// Whether the axes from `first` on can be one loop with no division in it.
bool run_on(const Stage& stage, size_t first) {
  const std::vector<Axis> inner(stage.axes.begin() + static_cast<ptrdiff_t>(first), stage.axes.end());
  const Axis fused{make_var("fused"), element_count(extents_of(inner))};
  const Expr value =
      substitute(stage.values[0], pair_up(vars_of(inner), delinearize(fused.var, extents_of(inner))));
  Analyzer analyzer(concatenated(stage.axes, {fused}));
  const Expr without_loads = rewrite(value, [&](const Expr& node) {
    if (node->op != Op::Load ||
        !stride_along(address_of(node->buffer(), node->operands, analyzer), fused.var)) {
      return node;
    }
    return make_var("element", node->type);
  });
  return !uses(without_loads, fused.var);
}

/// The least constant that an address divides the axis by: a reshape's inner extent.
std::optional<int64_t> period_along(const Stage& stage, const Expr& axis) {
  std::optional<int64_t> period;
  Analyzer analyzer(stage.axes);
  for (const Expr& load : stage.loads()) {
    walk(address_of(load->buffer(), load->operands, analyzer).expr(), [&](const Expr& node) {
      if ((node->op != Op::FloorDiv && node->op != Op::FloorMod) || !equal(node->operands[0], axis)) return;
      if (const auto divisor = node->operands[1].as_int(); divisor > 1) {
        period = std::min(period.value_or(*divisor), *divisor);
      }
    });
  }
  return period;
}

/// Where a read jumps along the output's contiguous axis, as in a transpose, the axis along which it does
/// not.
std::optional<size_t> crossing_axis(const Stage& stage, size_t last, int64_t lanes) {
  for (const Expr& load : stage.loads()) {
    if (stride_of(stage, load, stage.axes[last].var).value_or(0) < lanes) continue;
    for (size_t axis = 0; axis < last; ++axis) {
      if (stride_of(stage, load, stage.axes[axis].var) == 1) return axis;
    }
  }
  return std::nullopt;
}

}  // namespace

bool schedule_map(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  if (!stage || !stage->is_map()) return false;
  const auto last = contiguous_axis(*stage);
  if (!last) return true;

  size_t first = *last;
  while (first > 0 && run_on(*stage, first - 1)) --first;
  std::vector<LoopRef> outer = own_loops(s, block).spatial;
  const std::vector<LoopRef> run(outer.begin() + static_cast<ptrdiff_t>(first), outer.end());
  outer.resize(first);
  LoopRef elements = as_one(s, run);

  const int64_t lanes = lanes_for(*stage, target);
  if (const auto period = period_along(*stage, stage->axes[*last].var); period >= lanes / 2) {
    const std::vector<LoopRef> parts = s.split(elements, {std::nullopt, *period}, Tail::Peel);
    outer.push_back(parts[0]);
    elements = parts[1];
  }
  const LoopRef vectors = split_off_vector(s, elements, lanes);
  if (const auto crossing = crossing_axis(*stage, *last, lanes); crossing && *crossing < first) {
    // Neighbouring vectors then use up the cache lines that the first has fetched.
    const std::vector<LoopRef> parts = s.split(outer[*crossing], {std::nullopt, kCrossingRun});
    outer[*crossing] = parts[0];
    s.reorder(concatenated(outer, {vectors, parts[1]}));
  } else if (typical_extent(s, vectors) >= 4 * kVectorsPerTask) {
    outer.push_back(s.split(vectors, {std::nullopt, kVectorsPerTask})[0]);
  }
  parallelize_outer(s, outer, work_of(*stage));
  return true;
}

}  // namespace kiln::cpu
