// Elementwise work and copies: vectors along the longest run that is contiguous in every tensor.
#include "arith/access.h"
#include "support/containers.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kVectorsPerTask = 64;
constexpr int64_t kCrossingRun = 32;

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

}  // namespace

bool schedule_map(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  if (!stage || !stage->is_map()) return false;
  const auto last = contiguous_axis(*stage);
  if (!last) return true;

  const size_t first = start_of_run(*stage, *last);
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
