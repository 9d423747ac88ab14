// Scans, scatters and region pools. Their points are independent, so neighbouring points that touch
// neighbouring elements take each step together, as the lanes of one wide vector.
#include "arith/access.h"
#include "arith/typical.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/rule_tools.h"
#include "targets/tiles.h"

namespace kiln::cpu {
namespace {

/// Each point walks down a column, so a vector must take a long stretch of each row to make its trips to
/// memory worthwhile.
constexpr int64_t kWidestStretch = 2048;

/// How the block's tensors move with its iterators.
class Motions {
 public:
  explicit Motions(const Block& block) {
    Analyzer analyzer;
    analyzer.enter(block);
    const std::vector<Buffer> scratch = buffers_allocated(block.body);
    for (const Access& access : accesses_of(block.body)) {
      if (contains(scratch, access.buffer)) continue;
      // What lies inside more loops runs more often.
      constexpr size_t kDeepest = 8;
      motions_.push_back({address_of(access.buffer, access.indices, analyzer),
                          int64_t{1} << (2 * std::min(access.sweeps.size(), kDeepest))});
    }
  }

  /// How many accesses would be whole vectors, and how many would be gathers.
  struct Tally {
    int64_t dense = 0;
    int64_t scattered = 0;
  };
  Tally along(const Expr& var) const {
    Tally tally;
    for (const auto& [address, weight] : motions_) {
      const auto stride = stride_along(address, var);
      if (stride && stride->is_zero()) continue;
      const bool is_dense = stride && (*stride - 1).is_zero();
      (is_dense ? tally.dense : tally.scattered) += weight;
    }
    return tally;
  }

  /// Whether every access runs on from the end of `inner` with the next step of `outer`.
  bool runs_on(const Iterator& outer, const Iterator& inner) const {
    return std::ranges::all_of(motions_, [&](const Motion& motion) {
      return continues(motion.address, {outer.var, outer.extent}, {inner.var, inner.extent});
    });
  }

 private:
  struct Motion {
    Linear address;
    int64_t weight;
  };
  std::vector<Motion> motions_;
};

}  // namespace

bool schedule_procedure(Schedule& s, BlockRef block, const TargetInfo& target) {
  const Site site = s.state().find(block);
  const std::vector<Iterator>& points = site.block().iterators;
  if (stage_of(s, block) || points.empty()) return false;
  const Motions motions(site.block());
  const auto cost = [&](const Iterator& point) {
    const auto [dense, scattered] = motions.along(point.var);
    const bool is_unfit = is_int(point.extent, 1) || dense <= scattered;
    return std::pair(is_unfit, scattered);
  };
  const auto last = std::ranges::min_element(points, {}, cost);
  if (cost(*last).first) return false;
  auto first = last;
  while (first != points.begin() && motions.runs_on(*(first - 1), *first)) --first;

  std::vector<LoopRef> outer = s.get_loops(block);
  const auto start = outer.begin() + (first - points.begin());
  const std::vector<LoopRef> run(start, start + (last - first) + 1);
  outer.erase(start, start + std::ssize(run));
  const int64_t work = ample(element_count(s.describe(block).writes[0].shape()));
  return try_steps(s, [&](Schedule& t) {
    t.reorder(concatenated(outer, run));
    const LoopRef across = as_one(t, run);
    const int64_t extent = std::max<int64_t>(ample(t.describe(across).extent), 1);
    const auto [stretches, lane] =
        split_in_two(t, across, round_up(even_piece(extent, kWidestStretch), target.vector_bytes / 4));
    t.vectorize(lane);
    outer.push_back(stretches);
    parallelize_outer(t, outer, work);
  });
}

}  // namespace kiln::cpu
