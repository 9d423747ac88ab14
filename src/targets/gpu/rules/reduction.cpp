// Softmax, norms, global pooling, matrix-vector products and other reductions. A team of threads, its
// members, takes each row through all of its stages. They combine their partial results by shuffles within a
// CUDA warp, and otherwise in shared memory.
//
// So that reads are coalesced, the threads along x follow whatever is contiguous:
//
//     along    the steps of a row are contiguous     members along x, teams along y
//     across   neighbouring rows are contiguous      teams along x, each with a vector of rows; members along
//     y
//
// Packed weights with only one such vector side by side are read across, but with the members along x, since
// the next step is what lies next in memory.
#include "targets/gpu/rules/reduction.h"

#include <bit>

#include "arith/period.h"
#include "arith/typical.h"
#include "compute/pattern.h"
#include "targets/choices.h"
#include "targets/feeders.h"
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/product.h"

namespace kiln::gpu {
namespace {

/// A member that takes no more vectors than this keeps them in registers from one stage to the next.
constexpr int64_t kMaxUnrolledSteps = 8;
constexpr int64_t kMaxLanes = 16;
/// A few rows that are longer than this are better written by a kernel of their own.
constexpr int64_t kLongRow = 1 << 14;

int64_t power_of_two_over(int64_t count) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(count)); }

/// Has `members` threads take the loop's iterations in turn.
void deal_out(Schedule& s, LoopRef members, LoopRef turns, const std::vector<LoopRef>& vector,
              ThreadAxis axis) {
  s.reorder(concatenated({members, turns}, vector));
  // Wide vectors of codes, with their scales, would not fit the registers.
  const bool is_wide = !vector.empty() && typical_extent(s, vector[0]) >= kCodesAtOnce;
  if (is_short(s, turns, is_wide ? 2 : kMaxUnrolledSteps)) s.unroll(turns);
  if (!vector.empty() && is_short(s, vector[0], kMaxLanes)) s.vectorize(vector[0]);
  if (!is_unit(s, members)) s.bind(members, axis);
}

/// The weights of a product, if they are packed codes of a byte or less.
std::optional<Operand> codes_in(const Stage& stage) {
  const auto product = match_contraction(stage);
  const bool has_codes = product && product->right.panel_width() && size_of(product->right.load.dtype()) == 1;
  return has_codes ? std::optional(product->right) : std::nullopt;
}

class RowScheduler {
 public:
  /// The rows are the axes that a reduction shares with the root: the largest that can be computed with it.
  static std::optional<RowScheduler> match(Schedule& s, BlockRef root, const TargetInfo& target) {
    std::vector<Feeder> candidates = find_feeders(s, root);
    while (const auto leader = largest_reduction(candidates)) {
      Schedule trial = s;
      if (RowScheduler rows(stage_of(s, root).value(), root, *leader, target); rows.collect_feeders(trial)) {
        s = trial;
        return rows;
      }
      std::erase_if(candidates, [&](const Feeder& feeder) { return feeder.block == leader->block; });
    }
    return std::nullopt;
  }

  /// Whether neighbouring rows lie side by side in memory, so that they are read across.
  bool are_contiguous() const {
    return !axes_.empty() && reads_across(leader_.stage) &&
           leader_.follows[*contiguous_axis(leader_.stage)] == axes_.back();
  }

  void schedule(Schedule& s) const {
    const bool across = are_contiguous();
    const int64_t depth = typical_count(leader_.stage.reduce_axes());
    const int64_t lanes = across ? lanes_across() : 1;
    const int64_t teams = std::max<int64_t>(count() / lanes, 1);
    const bool teams_in_line = across && !has_narrow_panels();
    // Down a narrow panel, a member reads two steps at a time, since four-bit codes share a byte.
    const int64_t steps_in_read = across ? 2 : lanes_for(leader_.stage, target_);
    const int64_t members = choose_members(
        s, teams_in_line ? members_across(teams, depth) : members_along(teams, depth / steps_in_read));

    const std::vector<LoopRef> rows = arrange(s, members, across, lanes);
    if (members == 1) return bind_to_grid(s, rows, 128, target_);
    const auto [groups, team] =
        split_in_two(s, as_one(s, rows), teams_per_group(teams, members, teams_in_line));
    s.bind(groups, ThreadAxis::BlockX);
    s.bind(team, teams_in_line ? ThreadAxis::ThreadX : ThreadAxis::ThreadY);
  }

  /// Returns the loops over the rows, which are left for the caller to bind.
  std::vector<LoopRef> arrange(Schedule& s, int64_t members, bool across, int64_t lanes) const {
    const std::vector<LoopRef> loops = own_loops(s, block_).spatial;
    std::vector<LoopRef> rows = {s.get_loops(block_).empty() ? s.add_unit_loop(block_)
                                                             : s.add_unit_loop(s.get_loops(block_)[0])};
    std::vector<LoopRef> within;
    std::vector<LoopRef> vector;
    for (size_t i = 0; i < loops.size(); ++i) {
      if (across && i == axes_.back()) {
        const auto [vectors, lane] = split_in_two(s, loops[i], lanes);
        rows.push_back(vectors);
        vector = {lane};
      } else {
        (contains(axes_, i) || is_unit(s, loops[i]) ? rows : within).push_back(loops[i]);
      }
    }
    s.reorder(concatenated(concatenated(rows, within), vector));
    for (const Feeder& feeder : std::span(feeders_).subspan(1)) s.compute_at(feeder.block, rows.back());
    for (const Feeder& feeder : feeders_) {
      if (feeder.stage.is_map()) continue;
      across ? reduce_across(s, feeder.block, members) : reduce_along(s, feeder.block, members);
    }
    if (!within.empty()) {
      const int64_t width = across ? 1 : lanes_along(s.describe(within.back()).extent, root_);
      const auto [turns, member, lane] = split_in_three(s, as_one(s, within), members, width);
      deal_out(s, member, turns, across ? vector : std::vector{lane},
               across ? axis_across() : ThreadAxis::ThreadX);
    } else if (across && root_.is_map()) {
      s.vectorize(vector[0]);
    }
    return rows;
  }

 private:
  RowScheduler(Stage root, BlockRef block, Feeder leader, const TargetInfo& target)
      : root_(std::move(root)), block_(block), leader_(std::move(leader)), target_(target) {
    for (size_t i = 0; i < root_.axes.size(); ++i) {
      if (contains(leader_.follows, i) && !is_int(root_.axes[i].extent, 1)) axes_.push_back(i);
    }
  }

  /// Inlines the maps between the reductions, and says whether the leader is among those.
  bool collect_feeders(Schedule& s) {
    if (!serves_one_row(leader_) || (count() < target_.compute_units && length() > kLongRow)) return false;
    const auto joins = [&](const Feeder& feeder) { return feeder.stage.is_map() || serves_one_row(feeder); };
    for (const Feeder& feeder : find_feeders(s, block_, joins)) {
      if (feeder.block != block_ && feeder.stage.is_map() && can_inline_cheaply(s, feeder.block)) {
        s.compute_inline(feeder.block);
      }
    }
    feeders_ = find_feeders(s, block_, [&](const Feeder& feeder) { return serves_one_row(feeder); });
    leader_.stage = stage_of(s, leader_.block).value();
    return contains(map(feeders_, &Feeder::block), leader_.block);
  }

  /// Whether the feeder has one result for each row.
  bool serves_one_row(const Feeder& feeder) const {
    return feeder.follows_all(axes_) && filter(feeder.stage.axes, is_real).size() == axes_.size();
  }

  int64_t count() const {
    return typical(element_count(map(axes_, [&](size_t i) { return root_.axes[i].extent; })));
  }
  int64_t length() const { return typical_count(root_.axes) / std::max<int64_t>(count(), 1); }

  int64_t lanes_along(const Expr& extent, const Stage& stage) const {
    const bool has_filler = target_.has_images && are_contiguous();
    return has_filler ? kTexelLanes : lanes_dividing(extent, lanes_for(stage, target_));
  }

  /// Quantised codes take so little room that a thread has to read 16 columns of them to keep the memory
  /// busy.
  int64_t lanes_across() const {
    const Expr& extent = root_.axes[axes_.back()].extent;
    const int64_t usual = lanes_along(extent, leader_.stage);
    return codes_in(leader_.stage) ? std::max(lanes_dividing(extent, kCodesAtOnce), usual) : usual;
  }

  /// Each thread's partial results pass through shared memory.
  int64_t most_threads() const {
    const int64_t bytes = (are_contiguous() ? lanes_across() : 1) * size_of(leader_.stage.output().dtype());
    return threads_up_to(std::min<int64_t>(256, target_.shared_bytes / (2 * bytes)), target_);
  }

  bool has_narrow_panels() const {
    const auto codes = codes_in(leader_.stage);
    return codes && codes->panel_width() <= kCodesAtOnce;
  }

  /// Of the members of a team that reads across the rows.
  ThreadAxis axis_across() const { return has_narrow_panels() ? ThreadAxis::ThreadX : ThreadAxis::ThreadY; }

  int64_t choose_members(Schedule& s, int64_t best) const {
    return choose_afresh(s, "members", scaled_options(best, 1, most_threads()));
  }

  /// Teams that read across the rows want to be side by side. Others want every unit to have a group.
  int64_t teams_per_group(int64_t teams, int64_t members, bool across) const {
    const int64_t most =
        std::max<int64_t>(std::min<int64_t>(across ? 256 : 128, most_threads()) / members, 1);
    const int64_t to_fill_a_wave = std::clamp<int64_t>(target_.wave_size / members, 1, most);
    if (across) return std::clamp(power_of_two_over(teams), to_fill_a_wave, most);

    const int64_t one_group_per_unit = power_of_two_over(teams / target_.compute_units);
    const int64_t with_none_left_over = std::gcd(teams, one_group_per_unit);
    return std::clamp(with_none_left_over, to_fill_a_wave, most);
  }

  /// A warp for each row, less for a short one, and more where rows are long or few.
  int64_t members_along(int64_t teams, int64_t vectors) const {
    const int64_t to_fill = std::min(threads_to_fill(target_) / teams, vectors / 2);
    const int64_t wanted =
        std::max({std::min<int64_t>(vectors, 32), power_of_two_over(vectors / kMaxUnrolledSteps), to_fill});
    return threads_up_to(std::min(wanted, most_threads()), target_);
  }

  /// Enough teams stay side by side to read whole lines of the cache.
  int64_t members_across(int64_t teams, int64_t depth) const {
    const int64_t most = most_threads() / std::min<int64_t>(power_of_two_over(teams), 8);
    return threads_up_to(std::min({4 * threads_to_fill(target_) / teams, depth / 4, most}), target_);
  }

  void reduce_along(Schedule& s, BlockRef block, int64_t members) const {
    const Stage stage = stage_of(s, block).value();
    // The root's own loops have been rearranged, but its reduction loops are still the innermost.
    const std::vector<LoopRef> all = s.get_loops(block);
    const std::vector<LoopRef> steps(all.end() - std::ssize(stage.reduce_axes()), all.end());
    const auto real = filter(stage.reduce_axes(), is_real);
    if (real.empty()) return;
    const int64_t lanes = is_contiguous_along(stage, real.back())
                              ? lanes_dividing(real.back().extent, lanes_for(stage, target_))
                              : 1;
    if (members * lanes == 1) return;
    const auto [turns, partials] = split_in_two(s, as_one(s, steps), members * lanes);
    s.rfactor(partials, -1);
    const auto [member, lane] = named_parts<2>(s.split(partials, {members, lanes}));
    deal_out(s, member, turns, {lane}, ThreadAxis::ThreadX);
    // What is left of the block combines the partial results.
    const auto [total_member, total_lane] =
        named_parts<2>(s.split(s.get_loops(block).back(), {members, lanes}));
    s.unroll(total_lane);
    if (members > 1) s.bind(total_member, ThreadAxis::ThreadX);
  }

  void reduce_across(Schedule& s, BlockRef block, int64_t members) const {
    const OwnLoops loops = own_loops(s, block);
    const std::vector<LoopRef> vector = real_loops(s, loops.spatial);
    if (loops.reduction.empty()) return;
    // The steps that share a byte stay with one member.
    const Stage stage = stage_of(s, block).value();
    const auto codes = codes_in(stage);
    const int64_t in_byte = codes ? period_along(codes->load, stage.reduce_axes().back().var) : 1;
    LoopRef steps = as_one(s, loops.reduction);
    std::vector<LoopRef> run;
    if (in_byte > 1 && in_byte <= kMaxUnrolledSteps) {
      const auto [bytes, step] = split_in_two(s, steps, in_byte);
      steps = bytes;
      run = {step};
    }
    const auto [turns, member] = split_in_two(s, steps, members);
    s.reorder(
        concatenated(concatenated(unit_loops(s, loops.spatial), {turns, member}), concatenated(run, vector)));
    if (members > 1) s.rfactor(member, 0);
    s.reorder({member, turns});
    for (const LoopRef step : run) s.unroll(step);
    deal_out(s, member, turns, vector, axis_across());
    if (members == 1) return;
    const std::vector<LoopRef> all = s.get_loops(block);
    if (!vector.empty()) {
      const LoopRef lanes = all[all.size() - 2];
      s.reorder({all.back(), lanes});
      if (is_short(s, lanes, kMaxLanes)) s.vectorize(lanes);
    }
    s.bind(all.back(), axis_across());
  }

  Stage root_;
  BlockRef block_;
  Feeder leader_;
  const TargetInfo& target_;
  /// The root's axes that count the rows.
  std::vector<size_t> axes_;
  /// The root first.
  std::vector<Feeder> feeders_;
};

bool schedule_rows(Schedule& s, BlockRef root, const TargetInfo& target) {
  Schedule trial = s;
  const auto rows = RowScheduler::match(trial, root, target);
  if (!rows) return false;
  if (!try_steps(trial, [&](Schedule& t) { rows->schedule(t); })) {
    keep_notes(s, trial);
    return false;
  }
  s = trial;
  return true;
}

}  // namespace

std::optional<std::vector<LoopRef>> compute_by_rows(Schedule& s, BlockRef root, int64_t members,
                                                    const TargetInfo& target) {
  const auto rows = RowScheduler::match(s, root, target);
  if (!rows || rows->are_contiguous()) return std::nullopt;
  return rows->arrange(s, members, false, 1);
}

bool schedule_reduction(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto stage = stage_of(s, block);
  if (!stage) return false;
  if (stage->is_map()) return schedule_rows(s, block, target);
  // A tuple has no one copy to serve as the root, so it is its own.
  if (stage->outputs.size() > 1) return !reads_across(*stage) && schedule_rows(s, block, target);
  const BlockRef copy = s.cache_write(block, Scope::Global);
  Schedule fused = s;
  if (!schedule_rows(fused, absorb_epilogue(fused, copy), target)) return schedule_rows(s, copy, target);
  s = fused;
  return true;
}

bool schedule_matvec(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto product = matrix_product_of(s, block);
  return product && !has_tiles(*product) && schedule_reduction(s, block, target);
}

}  // namespace kiln::gpu
