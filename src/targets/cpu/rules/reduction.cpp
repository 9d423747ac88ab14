// Softmax, norms and other reductions. All the stages that lead to one result are computed row by row, so
// that a row is read from memory once. If the contiguous axis is reduced, the lanes of a vector hold partial
// results. If not, they hold neighbouring results.
#include "targets/cpu/rules/reduction.h"

#include <bit>
#include <set>

#include "support/containers.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/feeders.h"

namespace kiln::cpu {
namespace {

/// Independent sums, to cover the latency of an addition.
constexpr int64_t kVectorsInFlight = 4;
constexpr int64_t kScalarTail = 4;

/// Lanes keep partial results, which are then folded as a tree.
void reduce_by_lanes(Schedule& s, BlockRef block, LoopRef loop, int64_t most_lanes) {
  int64_t lanes = std::min<int64_t>(most_lanes, std::bit_floor<uint64_t>(typical_extent(s, loop) / 2));
  while (lanes >= kScalarTail) {
    const auto [vectors, lane] = split_in_two(s, loop, lanes, Tail::Peel);
    s.set_scope(s.rfactor(lane, -1), Scope::Local);
    s.vectorize(lane);
    if (is_short(s, vectors, kScalarTail)) s.unroll(vectors);
    loop = s.get_loops(block).back();
    if (lanes == kScalarTail) return s.unroll(loop);
    lanes = std::max(lanes / 4, kScalarTail);
  }
}

/// In a kernel with several results, the map that the rows are made of may be stored too. Each of its rows is
/// then computed just before it is reduced.
void join_stored_source(Schedule& s, BlockRef root, Rows& rows, const TargetInfo& target) {
  const Shape shape = stage_of(s, root).value().output().shape();
  const auto is_source = [&](BlockRef block) {
    const auto stage = is_untouched(s, block) ? stage_of(s, block) : std::nullopt;
    const auto is_in_rows = [&](BlockRef reader) { return contains(s.get_loops(reader), rows.loops.back()); };
    return stage && stage->is_map() && equal(stage->output().shape(), shape) &&
           std::ranges::any_of(s.get_consumers(block), is_in_rows);
  };
  const std::vector<BlockRef> sources = filter(s.get_output_blocks(), is_source);
  if (sources.empty() || rows.loops.size() >= shape.size()) return;

  // Whether the two agree on their rows is for `merge` to prove.
  try_steps(s, [&](Schedule& t) {
    std::vector<LoopRef> loops = own_loops(t, sources.back()).spatial;
    split_off_vector(t, loops.back(), lanes_for(stage_of(t, sources.back()).value(), target));
    loops.resize(rows.loops.size());
    const LoopRef source_rows = as_one(t, loops);
    rows.loops = {t.merge({source_rows, as_one(t, rows.loops)})};
  });
}

}  // namespace

void vectorize_block(Schedule& s, BlockRef block, const TargetInfo& target) {
  const Stage stage = stage_of(s, block).value();
  const OwnLoops loops = own_loops(s, block);
  const std::vector<LoopRef> spatial = real_loops(s, loops.spatial);
  const std::vector<LoopRef> steps = real_loops(s, loops.reduction);
  const int64_t lanes = lanes_for(stage, target);
  if (!spatial.empty() && (steps.empty() || reduces_columns(stage))) {
    const auto [vectors, lane] = split_in_two(s, spatial.back(), lanes, Tail::Peel);
    s.reorder(concatenated(loops.reduction, {vectors, lane}));
    s.vectorize(lane);
    if (!steps.empty() && is_short(s, vectors, kVectorsInFlight)) s.unroll(vectors);
  } else if (!steps.empty()) {
    s.reorder(concatenated(unit_loops(s, loops.reduction), steps));
    reduce_by_lanes(s, block, steps.back(), lanes * kVectorsInFlight);
  }
}

std::optional<Rows> compute_by_rows(Schedule& s, BlockRef root, const TargetInfo& target) {
  const std::optional<Feeder> largest = largest_reduction(find_feeders(s, root));
  if (!largest) return std::nullopt;

  // The rows are the axes that the largest reduction shares with the root.
  const Feeder& leader = *largest;
  const std::vector<LoopRef> loops = own_loops(s, root).spatial;
  std::vector<size_t> row_axes;
  std::vector<LoopRef> rows;
  std::vector<LoopRef> within;
  for (size_t i = 0; i < loops.size(); ++i) {
    if (contains(leader.follows, i) && !is_unit(s, loops[i])) row_axes.push_back(i);
    (contains(row_axes, i) || is_unit(s, loops[i]) ? rows : within).push_back(loops[i]);
  }
  // What does not move with all of the rows would be computed twice.
  const auto feeders =
      find_feeders(s, root, [&](const Feeder& feeder) { return feeder.follows_all(row_axes); });
  const int64_t lanes = lanes_for(feeders[0].stage, target);
  if (!row_axes.empty() && reduces_columns(leader.stage) &&
      leader.follows[*contiguous_axis(leader.stage)] == row_axes.back()) {
    const auto columns = std::ranges::find(rows, loops[row_axes.back()]);
    const auto [bands, column] = split_in_two(s, *columns, lanes * kVectorsInFlight, Tail::Peel);
    *columns = bands;
    within.push_back(column);
  }
  if (rows.empty()) rows.push_back(loops.empty() ? s.add_unit_loop(root) : s.add_unit_loop(loops[0]));
  s.reorder(concatenated(rows, within));

  int64_t work = work_of(feeders[0].stage);
  for (const Feeder& feeder : std::span(feeders).subspan(1)) {
    s.compute_at(feeder.block, rows.back());
    work += work_of(feeder.stage);
  }
  for (const Feeder& feeder : std::span(feeders).subspan(1)) vectorize_block(s, feeder.block, target);
  if (!within.empty()) split_off_vector(s, within.back(), lanes);
  return Rows{rows, work};
}

bool schedule_reduction(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto own = stage_of(s, block);
  if (!own) return false;
  if (own->outputs.size() > 1) {
    // A tuple has no one copy to serve as the root.
    const std::vector<LoopRef> spatial = own_loops(s, block).spatial;
    if (!reduces_columns(*own)) vectorize_block(s, block, target);
    parallelize_outer(s, spatial, work_of(*own));
    return true;
  }
  const BlockRef root = own->is_map() ? block : s.cache_write(block);
  std::optional<Rows> rows = compute_by_rows(s, root, target);
  if (!rows) return false;
  join_stored_source(s, root, *rows, target);
  parallelize_outer(s, rows->loops, rows->work);
  return true;
}

}  // namespace kiln::cpu
