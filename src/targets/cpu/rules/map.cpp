// Elementwise work and copies, in vectors along the longest run that is contiguous in every tensor. A cheap
// map that transposes takes a square at a time, in registers.
#include <bit>
#include "arith/access.h"
#include "arith/simplify.h"
#include "support/containers.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kVectorsPerTask = 64;
constexpr int64_t kCrossingRun = 32;
constexpr int64_t kMostMembers = 4;
/// A dearer map hides the cost of its gathers, and would be much code if it were unrolled.
constexpr int64_t kMostCostToUnroll = 8;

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

/// Whether the last axis has a few narrow members, such as the steps of a dot instruction, and the one before
/// it fills vectors. A vector is then computed for each member, and they are stored together.
bool interleaves(const Stage& stage, size_t last, const TargetInfo& target) {
  const Expr bytes = stage.axes[last].extent * size_of(stage.output().dtype());
  return last > 0 && size_of(stage.output().dtype()) < 4 && is_true(bytes <= 8) &&
         is_true(stage.axes[last].extent <= kMostMembers) && !stage.output()->strides &&
         typical_count({stage.axes[last - 1]}) >= lanes_for(stage, target);
}

/// A map that only moves and converts narrow numbers fills its vectors with them, as far as that leaves no
/// tail.
int64_t lanes_along(const Stage& stage, size_t first, size_t last, const TargetInfo& target) {
  const Expr& along = stage.axes[last].var;
  int widest = 1;
  search(stage.value(), [&](const Expr& node) {
    if (!uses(node, along)) return false;
    const bool is_gather = node->op == Op::Load && stride_of(stage, node, along) != 1;
    widest = std::max(widest, is_gather ? 4 : size_of(node.dtype()));
    return node->op != Op::Load;
  });
  const Expr run =
      element_count(extents_of({stage.axes.begin() + static_cast<ptrdiff_t>(first), stage.axes.end()}));
  int64_t lanes = lanes_for(stage, target);
  while (2 * lanes * widest <= target.vector_bytes && stage.value()->reads_memory &&
         exact_quotient(run, 2 * lanes))
    lanes *= 2;
  return lanes;
}

}  // namespace

bool schedule_map(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  if (!stage || !stage->is_map()) return false;
  const auto last = contiguous_axis(*stage);
  if (!last) return true;

  const size_t first = start_of_run(*stage, *last);
  if (first == *last && interleaves(*stage, *last, target)) {
    std::vector<LoopRef> outer = own_loops(s, block).spatial;
    const LoopRef members = outer[*last];
    outer.resize(*last);
    const auto [vectors, lane] = split_in_two(s, outer.back(), lanes_for(*stage, target), Tail::Peel);
    s.reorder({members, lane});
    keep_in_registers(s, {members, lane});
    outer.back() = vectors;
    parallelize_outer(s, outer, work_of(*stage));
    return true;
  }
  std::vector<LoopRef> outer = own_loops(s, block).spatial;
  const std::vector<LoopRef> run(outer.begin() + static_cast<ptrdiff_t>(first), outer.end());
  outer.resize(first);
  LoopRef elements = as_one(s, run);

  const int64_t lanes = lanes_along(*stage, first, *last, target);
  const auto period = period_along(*stage, stage->axes[*last].var);
  const auto crossing = crossing_axis(*stage, *last, lanes);
  const bool crosses = crossing && *crossing < first;
  const bool transposes = crosses && cost_of(stage->value()) <= kMostCostToUnroll &&
                          period.value_or(1) <= kMostMembers &&
                          typical_extent(s, outer[*crossing]) >= lanes / 2;
  // The cells of a pixel shuffle each get a vector, and are stored together.
  std::vector<LoopRef> members;
  if (period >= lanes / 2 || (period && transposes)) {
    const auto [periods, within] = split_in_two(s, elements, *period, Tail::Peel);
    if (transposes) {
      members.push_back(within);
      elements = periods;
    } else {
      outer.push_back(periods);
      elements = within;
    }
  }
  const auto [vectors, lane] = split_in_two(s, elements, lanes, Tail::Peel);
  if (transposes) {
    // The code generator turns the gathers of a square into loads of its rows.
    const int64_t side =
        std::min<int64_t>(lanes, std::bit_floor<uint64_t>(typical_extent(s, outer[*crossing])));
    const auto [squares, column] = split_in_two(s, outer[*crossing], side, Tail::Peel);
    outer[*crossing] = squares;
    s.reorder(concatenated(concatenated(outer, {vectors, column}), concatenated(members, {lane})));
    for (const LoopRef loop : concatenated({column}, members)) s.unroll(loop);
  }
  s.vectorize(lane);
  if (transposes) {
    if (outer.size() == 1) outer.push_back(vectors);
  } else if (crosses) {
    // Neighbouring vectors then use up the cache lines that the first has fetched.
    const auto [runs, neighbour] = split_in_two(s, outer[*crossing], kCrossingRun);
    outer[*crossing] = runs;
    s.reorder(concatenated(outer, {vectors, neighbour}));
  } else if (typical_extent(s, vectors) >= 4 * kVectorsPerTask) {
    outer.push_back(s.split(vectors, {std::nullopt, kVectorsPerTask})[0]);
  }
  parallelize_outer(s, outer, work_of(*stage));
  return true;
}

}  // namespace kiln::cpu
