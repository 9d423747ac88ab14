// Softmax, norms and other reductions. The stages that lead to one result are computed row by row, so
// that a row is read from memory once, and each is vectorized along whatever is contiguous.
#include "targets/cpu/rules/reduction.h"

#include <bit>
#include <set>

#include "support/containers.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {
namespace {

/// Independent sums, to cover the latency of an addition.
constexpr int64_t kVectorsInFlight = 4;
constexpr int64_t kScalarTail = 4;

/// A block that leads to the root, and for each of its axes the root's axis that it moves with.
struct Feeder {
  BlockRef block;
  Stage stage;
  std::vector<std::optional<size_t>> follows;

  bool follows_all(const std::vector<size_t>& axes) const {
    return std::ranges::all_of(axes, [&](size_t axis) { return contains(follows, axis); });
  }
};

std::vector<std::optional<size_t>> axes_followed(const Stage& stage,
                                                 const std::vector<const Feeder*>& consumers) {
  std::vector<std::set<std::optional<size_t>>> seen(stage.axes.size());
  for (const Feeder* consumer : consumers) {
    for (const Expr& load : consumer->stage.loads()) {
      if (!contains(stage.outputs, load->buffer())) continue;
      for (size_t i = 0; i < seen.size(); ++i) {
        const size_t axis = index_of(vars_of(consumer->stage.axes), load->operands[i]);
        seen[i].insert(axis < consumer->follows.size() ? consumer->follows[axis] : std::nullopt);
      }
    }
  }
  return map(seen, [](const auto& axes) { return axes.size() == 1 ? *axes.begin() : std::nullopt; });
}

/// The root, and then the unscheduled blocks that only it needs, consumers first. With `rows`, only those
/// that move with all of these axes, so that none is computed twice.
std::vector<Feeder> find_feeders(const Schedule& s, BlockRef root, const std::vector<size_t>& rows = {}) {
  std::vector<Feeder> feeders = {{root, stage_of(s, root).value()}};
  for (size_t i = 0; i < feeders[0].stage.axes.size(); ++i) feeders[0].follows.emplace_back(i);
  const std::vector<BlockRef> blocks = s.get_blocks();
  for (size_t i = blocks.size(); i-- > 0;) {
    const auto stage = stage_of(s, blocks[i]);
    if (!stage || !is_untouched(s, blocks[i]) || contains(s.get_output_blocks(), blocks[i])) continue;
    const auto consumers = map(s.get_consumers(blocks[i]), [&](BlockRef consumer) -> const Feeder* {
      const auto found = std::ranges::find(feeders, consumer, &Feeder::block);
      return found == feeders.end() ? nullptr : &*found;
    });
    if (consumers.empty() || contains(consumers, nullptr)) continue;
    const Feeder feeder{blocks[i], *stage, axes_followed(*stage, consumers)};
    if (feeder.follows_all(rows)) feeders.push_back(feeder);
  }
  return feeders;
}

bool is_contiguous_along(const Stage& stage, const Axis& axis) {
  return std::ranges::any_of(stage.loads(),
                             [&](const Expr& load) { return stride_of(stage, load, axis.var) == 1; });
}

/// Whether neighbouring results read neighbouring elements, so that lanes can be results.
bool reduces_columns(const Stage& stage) {
  const auto axis = contiguous_axis(stage);
  return axis && is_contiguous_along(stage, stage.axes[*axis]) &&
         std::ranges::none_of(stage.reduce_axes,
                              [&](const Axis& own) { return is_contiguous_along(stage, own); });
}

/// Lanes keep partial results, which are then folded as a tree.
void reduce_by_lanes(Schedule& s, BlockRef block, LoopRef loop, int64_t most_lanes) {
  int64_t lanes = std::min<int64_t>(most_lanes, std::bit_floor<uint64_t>(typical_extent(s, loop) / 2));
  while (lanes >= kScalarTail) {
    const std::vector<LoopRef> parts = s.split(loop, {std::nullopt, lanes}, Tail::Peel);
    s.set_scope(s.rfactor(parts[1], -1), Scope::Local);
    s.vectorize(parts[1]);
    if (is_short(s, parts[0], kScalarTail)) s.unroll(parts[0]);
    loop = s.get_loops(block).back();
    if (lanes == kScalarTail) return s.unroll(loop);
    lanes = std::max(lanes / 4, kScalarTail);
  }
}

void vectorize_block(Schedule& s, BlockRef block, const TargetInfo& target) {
  const Stage stage = stage_of(s, block).value();
  const OwnLoops loops = own_loops(s, block);
  const auto is_real = [&](LoopRef loop) { return !is_unit(s, loop); };
  const std::vector<LoopRef> spatial = filter(loops.spatial, is_real);
  const std::vector<LoopRef> steps = filter(loops.reduction, is_real);
  const int64_t lanes = lanes_for(stage, target);
  if (!spatial.empty() && (steps.empty() || reduces_columns(stage))) {
    const std::vector<LoopRef> parts = s.split(spatial.back(), {std::nullopt, lanes}, Tail::Peel);
    s.reorder(concatenated(loops.reduction, parts));
    s.vectorize(parts[1]);
    if (!steps.empty() && is_short(s, parts[0], kVectorsInFlight)) s.unroll(parts[0]);
  } else if (!steps.empty()) {
    s.reorder(concatenated(filter(loops.reduction, std::not_fn(is_real)), steps));
    reduce_by_lanes(s, block, steps.back(), lanes * kVectorsInFlight);
  }
}

}  // namespace

std::optional<Rows> compute_by_rows(Schedule& s, BlockRef root, const TargetInfo& target) {
  const auto reductions =
      filter(find_feeders(s, root), [](const Feeder& feeder) { return !feeder.stage.is_map(); });
  if (reductions.empty()) return std::nullopt;

  // The rows are the axes that the largest reduction shares with the root.
  const Feeder leader =
      std::ranges::max(reductions, {}, [](const Feeder& feeder) { return work_of(feeder.stage); });
  const std::vector<LoopRef> loops = own_loops(s, root).spatial;
  std::vector<size_t> row_axes;
  std::vector<LoopRef> rows;
  std::vector<LoopRef> within;
  for (size_t i = 0; i < loops.size(); ++i) {
    if (contains(leader.follows, i) && !is_unit(s, loops[i])) row_axes.push_back(i);
    (contains(row_axes, i) || is_unit(s, loops[i]) ? rows : within).push_back(loops[i]);
  }
  const std::vector<Feeder> feeders = find_feeders(s, root, row_axes);
  const int64_t lanes = lanes_for(feeders[0].stage, target);
  if (!row_axes.empty() && reduces_columns(leader.stage) &&
      leader.follows[*contiguous_axis(leader.stage)] == row_axes.back()) {
    const auto columns = std::ranges::find(rows, loops[row_axes.back()]);
    const std::vector<LoopRef> parts =
        s.split(*columns, {std::nullopt, lanes * kVectorsInFlight}, Tail::Peel);
    *columns = parts[0];
    within.push_back(parts[1]);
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
  const auto rows = compute_by_rows(s, own->is_map() ? block : s.cache_write(block), target);
  if (rows) parallelize_outer(s, rows->loops, rows->work);
  return rows.has_value();
}

}  // namespace kiln::cpu
