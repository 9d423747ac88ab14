// Attention with an online softmax, as `attend_in_tiles` leaves it. A group takes a strip of queries through
// one block of keys after another, while later blocks are on their way to shared memory. It keeps each row's
// greatest logit, sum of exponentials and weighted mean, so no score is stored and the keys may be of any
// number.
//
// The threads along x share a row, so its reductions are shuffles. On tensor cores the weights never leave
// their registers, and a block takes one barrier. Otherwise they pass through shared memory.
//
// In decoding, the rows are the heads that share their keys, so each key is read once. There may then be too
// few strips to fill the device, so a group takes a single block, and a second launch combines the blocks.
#include "arith/simplify.h"
#include "graph/attention/attention_tile.h"
#include "ir/builtin_intrinsics.h"
#include "support/containers.h"
#include "targets/gpu/rules.h"
#include "targets/gpu/rules/group_tile.h"
#include "targets/gpu/rules/shared_copies.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kThreads = AttentionTile::kMostThreads;
constexpr int64_t kRowsOfWarp = AttentionTile::kRowsOfWarp;

/// The schedule's blocks, in order. `peak` is the greatest logit in a block of keys, `mass` its sum of
/// exponentials, and `part` its product with the values. `running` combines those three over the blocks. All
/// from `scores` to `part` have the axes [strips.., block, row] first.
struct TiledAttention {
  BlockRef queries, keys, values, scores, logits, peak, weights, mass, part, running, attended, result;
};

std::optional<TiledAttention> match_tiles(const Schedule& s, const AttentionBlocks& found) {
  constexpr ptrdiff_t kOperands = 3;
  std::array<BlockRef, sizeof(TiledAttention) / sizeof(BlockRef)> run;
  const std::vector<BlockRef> all = s.get_blocks();
  const ptrdiff_t first = std::ranges::find(all, found.scores) - all.begin() - kOperands;
  if (first < 0 || first + std::ssize(run) > std::ssize(all)) return std::nullopt;
  std::ranges::copy_n(all.begin() + first, std::ssize(run), run.begin());
  const auto blocks = std::apply([](auto... block) { return TiledAttention{block...}; }, run);
  const auto is_tile = [&](BlockRef copy) { return s.describe(copy).writes[0]->panel_width.has_value(); };
  const bool is_in_tiles =
      blocks.weights == found.weights && blocks.part == found.mix &&
      s.describe(blocks.running).writes.size() == 3 &&
      std::ranges::all_of(std::array{blocks.queries, blocks.keys, blocks.values}, is_tile);
  return is_in_tiles ? std::optional(blocks) : std::nullopt;
}

class AttentionScheduler {
 public:
  AttentionScheduler(Schedule& s, const TiledAttention& blocks, const Attention& attention,
                     const TargetInfo& target)
      : s_(s),
        blocks_(blocks),
        target_(target),
        axes_(attention.scores.stage.axes),
        rows_(axes_[axes_.size() - 2].extent.as_int().value()),
        keys_(axes_.back().extent.as_int().value()),
        columns_(attention.mix.stage.axes.back().extent.as_int().value()),
        dot_(find_dot(attention.mix, kWarp, target)) {
    if (dot_ != nullptr) {
      group_ = {4, 8, rows_ / kRowsOfWarp};
      return;
    }
    const int64_t row_threads = std::min<int64_t>(rows_, 16);
    const int64_t members = std::min({kWarp, kThreads / row_threads, keys_, std::gcd(columns_, kWarp)});
    group_ = {members, row_threads, 1};
  }

  void run(bool fuses_epilogue) {
    const BlockRef result = fuses_epilogue ? absorb_epilogue(s_, blocks_.result) : blocks_.result;
    for (const BlockRef block : {blocks_.scores, blocks_.logits, blocks_.peak, blocks_.weights, blocks_.mass,
                                 blocks_.part, blocks_.running, blocks_.attended}) {
      s_.set_scope(block, Scope::Local);
    }
    is_worth_splitting() ? take_blocks_apart(result) : take_blocks_in_turn(result);
  }

 private:
  size_t strip_rank() const { return axes_.size() - 3; }

  bool is_worth_splitting() const {
    const std::vector<Axis> strips(axes_.begin(), axes_.end() - 3);
    return rows_ <= kRowsOfWarp && is_int(strips.back().extent, 1) &&
           typical_count(strips) < target_.compute_units && !can_prove(axes_[strip_rank()].extent <= 2);
  }

  /// One launch: a group loops over all the blocks of its strip.
  void take_blocks_in_turn(BlockRef result) {
    std::vector<OwnLoops> nests = work_on_block();
    OwnLoops running = own_loops(s_, blocks_.running);
    running.spatial.insert(running.spatial.end() - 2, running.reduction[0]);
    s_.reorder(running.spatial);
    deal_columns(running);
    nests.push_back(running);
    const std::vector<LoopRef> block_loops =
        map(nests, [&](const OwnLoops& nest) { return nest.spatial[strip_rank()]; });
    deal_columns(nests.emplace_back(own_loops(s_, blocks_.attended)));

    const LoopRef strips = merge(nests, strip_rank());
    const LoopRef blocks = s_.merge(block_loops);
    copy(blocks_.queries, strips, 1);
    const int64_t stages = count_stages();
    for (const BlockRef operand : {blocks_.keys, blocks_.values}) copy(operand, blocks, stages);

    s_.reverse_compute_at(result, strips);
    const std::vector<LoopRef> finish = loops_inside(s_, result, strips);
    bind({finish.begin(), finish.begin() + 3});
    keep_in_registers(s_, {finish.begin() + 3, finish.end()});
    s_.bind(strips, ThreadAxis::BlockX);
  }

  /// Two launches: a group stores the peak, mass and part of one block, and `combine_blocks` reads them.
  void take_blocks_apart(BlockRef result) {
    const auto store = [&](BlockRef block) {
      return s_.cache_read(blocks_.running, s_.describe(block).writes[0], Scope::Global);
    };
    const BlockRef peaks = store(blocks_.peak);
    const BlockRef masses = store(blocks_.mass);
    const BlockRef parts = store(blocks_.part);
    std::vector<OwnLoops> nests = work_on_block();
    for (const BlockRef of_rows : {peaks, masses}) {
      const auto [warps, own, threads] =
          split_rows(nests.emplace_back(own_loops(s_, of_rows)).spatial.back());
      s_.reorder({threads, own});
      s_.unroll(own);
      bind({warps, threads});
    }
    deal_columns(nests.emplace_back(own_loops(s_, parts)));
    const LoopRef groups = merge(nests, strip_rank() + 1);
    for (const BlockRef operand : {blocks_.queries, blocks_.keys, blocks_.values}) copy(operand, groups, 1);
    s_.bind(groups, ThreadAxis::BlockX);
    combine_blocks(result);
  }

  /// A few threads along y share the blocks of each element.
  void combine_blocks(BlockRef result) {
    s_.compute_inline(blocks_.attended);
    const auto [groups, element] = split_in_two(s_, as_one(s_, own_loops(s_, result).spatial), kWarp);
    s_.compute_at(blocks_.running, element);
    const auto [turns, members] =
        split_in_two(s_, own_loops(s_, blocks_.running).reduction[0], kThreads / kWarp);
    s_.reorder({members, turns});
    s_.bind(members, ThreadAxis::ThreadY);
    s_.bind(element, ThreadAxis::ThreadX);
    s_.bind(groups, ThreadAxis::BlockX);
  }

  /// Schedules each stage of one block within its strips and blocks, and returns their nests.
  std::vector<OwnLoops> work_on_block() {
    const std::vector<OwnLoops> nests = map(
        std::array{blocks_.scores, blocks_.logits, blocks_.peak, blocks_.weights, blocks_.mass, blocks_.part},
        [&](BlockRef block) { return own_loops(s_, block); });
    const auto& [scores, logits, peak, weights, mass, part] =
        std::tie(nests[0], nests[1], nests[2], nests[3], nests[4], nests[5]);
    if (dot_ != nullptr) {
      multiply_in_warps(blocks_.scores, scores, {.columns = keys_});
      multiply_in_warps(blocks_.part, part, {.is_row_major = true, .has_left_in_registers = true});
    } else {
      score_in_threads(scores);
      mix_in_threads(part);
    }
    for (const OwnLoops& of_keys : {logits, weights}) {
      unroll(deal(of_keys.spatial, key_lanes()));
    }
    for (const OwnLoops& of_rows : {peak, mass}) {
      unroll(deal(of_rows.spatial.back(), of_rows.reduction[0], key_lanes()));
    }
    return nests;
  }

  void multiply_in_warps(BlockRef block, const OwnLoops& nest, WarpProduct intrinsic) {
    intrinsic.instruction = dot_->name;
    intrinsic.is_in_quads = true;
    const LoopRef all_rows = nest.spatial.end()[-2];
    const std::vector<LoopRef> zeros = s_.get_loops(s_.decompose_reduction(block, all_rows));
    unroll(deal(zeros, 2));

    const auto [warps, rows] = split_in_two(s_, all_rows, kRowsOfWarp);
    const auto [tiles, columns] = split_in_two(s_, nest.spatial.back(), intrinsic.columns);
    const auto [dots, step] = split_in_two(s_, nest.reduction[0], dot_->depth);
    s_.reorder({warps, dots, tiles, rows, columns, step});
    s_.tensorize(rows, intrinsic.name());
    unroll({dots, tiles});
    s_.bind(warps, ThreadAxis::ThreadZ);
  }

  /// Neighbouring threads read neighbouring keys, 16 bytes of each at a time.
  void score_in_threads(const OwnLoops& nest) {
    const Buffer keys = s_.describe(blocks_.keys).writes[0];
    const BlockRef fetch = s_.cache_read(blocks_.scores, keys);
    const auto [runs, step] = split_in_two(s_, nest.reduction[0], lanes_for(keys.dtype(), target_));
    const auto [row, key, lane] = named_parts<3>(deal(nest.spatial, 1));
    s_.reorder({runs, key, row, lane, step});
    s_.compute_at(fetch, key);
    s_.vectorize(s_.get_loops(fetch).back());
    unroll({key, row, lane, step});
  }

  /// Each thread needs the weights of whole rows, so those pass through shared memory.
  void mix_in_threads(const OwnLoops& nest) {
    s_.set_scope(blocks_.weights, Scope::Shared);
    s_.storage_align(blocks_.weights, -2, 16, 8);
    const auto [runs, key] = split_in_two(s_, nest.reduction[0], 4);
    const auto registers = concatenated({key}, deal(nest.spatial, column_lanes()));
    s_.reorder(concatenated({runs}, registers));
    keep_in_registers(s_, registers);
  }

  int64_t key_lanes() const { return dot_ != nullptr ? 2 : 1; }
  int64_t column_lanes() const { return dot_ != nullptr ? 2 : std::gcd<int64_t>(columns_ / group_[0], 4); }

  std::array<LoopRef, 3> split_rows(LoopRef rows) {
    return named_parts<3>(s_.split(rows, {group_[2], std::nullopt, group_[1]}));
  }

  /// Shares out a tile. Returns the loops over a thread's own rows, its vectors, and their lanes.
  std::vector<LoopRef> deal(LoopRef rows, LoopRef columns, int64_t lanes) {
    const auto [warps, own_row, row_threads] = split_rows(rows);
    const auto [own_vector, members, lane] = split_in_three(s_, columns, group_[0], lanes);
    s_.reorder({warps, row_threads, members, own_row, own_vector, lane});
    bind({warps, row_threads, members});
    return {own_row, own_vector, lane};
  }

  /// The same for a nest whose last two loops are over the rows and the columns.
  std::vector<LoopRef> deal(const std::vector<LoopRef>& nest, int64_t lanes) {
    return deal(nest[nest.size() - 2], nest.back(), lanes);
  }

  void deal_columns(const OwnLoops& nest) { keep_in_registers(s_, deal(nest.spatial, column_lanes())); }

  /// Binds the loops to the threads along z, y and x, in that order.
  void bind(const std::vector<LoopRef>& loops) {
    constexpr auto kAxes = std::to_array({ThreadAxis::ThreadZ, ThreadAxis::ThreadY, ThreadAxis::ThreadX});
    for (size_t i = 0; i < loops.size(); ++i) s_.bind(loops[i], kAxes[i]);
  }

  void unroll(const std::vector<LoopRef>& loops) {
    for (const LoopRef loop : loops) s_.unroll(loop);
  }

  /// Makes one loop of the first `rank` of every nest.
  LoopRef merge(const std::vector<OwnLoops>& nests, size_t rank) {
    return s_.merge(
        map(nests, [&](const OwnLoops& nest) { return as_one(s_, leading_loops(nest.spatial, rank)); }));
  }

  int64_t count_stages() const {
    const auto bytes = [&](BlockRef operand) {
      const Buffer tile = s_.describe(operand).writes[0];
      return tile.shape().back().as_int().value() * size_of(tile.dtype());
    };
    return AttentionTile{
        rows_, keys_, bytes(blocks_.queries), bytes(blocks_.keys), bytes(blocks_.values), dot_ != nullptr}
        .stages(target_);
  }

  void copy(BlockRef operand, LoopRef at, int64_t stages) {
    const Stage stage = stage_of(s_, operand).value();
    const auto runs_down = [&](const Expr& load) { return moves_by_one(stage, load, stage.axes.end()[-2]); };
    copy_together(s_, {operand, std::ranges::none_of(stage.loads(), runs_down)}, at, group_, stages);
  }

  Schedule& s_;
  const TiledAttention& blocks_;
  const TargetInfo& target_;
  /// Of the scores.
  const std::vector<Axis>& axes_;
  const int64_t rows_;
  const int64_t keys_;
  const int64_t columns_;
  /// Null without tensor cores.
  const DotInstruction* const dot_;
  GroupShape group_;
};

}  // namespace

bool schedule_attention_in_blocks(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto found = target.has_fast_shared ? find_attention(s, block) : std::nullopt;
  const auto blocks = found ? match_tiles(s, *found) : std::nullopt;
  return blocks && with_epilogue_if_possible(s, [&](Schedule& t, bool fuses) {
           AttentionScheduler(t, *blocks, found->attention, target).run(fuses);
         });
}

}  // namespace kiln::gpu
