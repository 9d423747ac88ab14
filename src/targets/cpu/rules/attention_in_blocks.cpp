// Attention for many queries, as `attend_in_strips` leaves it. Every stage has the same strips of queries,
// and those up to the second product have the same blocks of keys. Each is scheduled within those two loops,
// which are then merged:
//
//     parallel for strip:
//       for block: scores, their maximum, exponentials and sum, and the product with the values
//       weigh the blocks against one another
//
// The two products have the axes [strips.., block, key, query] and [strips.., block, query, column]. The
// queries are the lanes of the vectors, so no reduction crosses lanes, and float32 keys and values are never
// copied.
#include "support/containers.h"
#include "targets/cpu/rules.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/rules/tiled_product.h"
#include "targets/feeders.h"

namespace kiln::cpu {
namespace {

/// Independent results, to cover the latency of a maximum or an addition.
constexpr int64_t kVectorsInFlight = 8;

class BlockScheduler {
 public:
  /// The first `strip_rank` axes of each stage count its strips.
  BlockScheduler(Schedule& s, size_t strip_rank, const TargetInfo& target)
      : s_(s), strip_rank_(strip_rank), target_(target) {}

  void multiply(BlockRef block, const Contraction& product) {
    const OwnLoops loops = own_loops(s_, block);
    multiply_in_place(s_, block, product, target_);
    enter(loops, true);
  }

  /// A map or a reduction, in vectors along its last axis.
  void sweep(BlockRef block, bool is_in_blocks) {
    const Stage stage = stage_of(s_, block).value();
    const OwnLoops loops = own_loops(s_, block);
    const int64_t lanes = lanes_for(stage, target_);
    const auto [vectors, lane] = split_in_two(s_, loops.spatial.back(), lanes, Tail::Peel);
    if (is_short(s_, vectors, kVectorsInFlight)) {
      s_.reorder(concatenated(loops.reduction, {vectors, lane}));
      s_.unroll(vectors);
    } else {
      s_.reorder(concatenated(concatenated({vectors}, loops.reduction), {lane}));
    }
    s_.vectorize(lane);
    enter(loops, is_in_blocks);
  }

  /// Returns the one loop over the strips.
  LoopRef merge() {
    const LoopRef strips = s_.merge(strips_);
    s_.merge(blocks_);
    return strips;
  }

 private:
  /// Notes the stage's loops over strips and blocks, for `merge`.
  void enter(const OwnLoops& loops, bool is_in_blocks) {
    strips_.push_back(as_one(s_, leading_loops(loops.spatial, strip_rank_)));
    if (is_in_blocks) blocks_.push_back(loops.spatial[strip_rank_]);
  }

  Schedule& s_;
  size_t strip_rank_;
  const TargetInfo& target_;
  std::vector<LoopRef> strips_;
  std::vector<LoopRef> blocks_;
};

/// Whether the lanes of the first product are the rows of the second.
bool has_queries_in_lanes(const Attention& attention) {
  const Contraction& mix = attention.mix;
  const size_t rank = mix.stage.axes.size();
  return rank >= 4 && attention.scores.stage.axes.size() == rank && has_column_vectors(attention.scores) &&
         has_column_vectors(mix) && equal(mix.left.load->operands.back(), mix.stage.axes[rank - 2].var);
}

}  // namespace

bool schedule_attention_in_blocks(Schedule& s, BlockRef block, const TargetInfo& target) {
  const auto found = find_attention(s, block);
  if (!found || !has_queries_in_lanes(found->attention)) return false;
  const std::vector<BlockRef> readers = s.get_consumers(found->mix);
  if (readers.size() != 1 || !is_untouched(s, readers[0])) return false;
  const BlockRef last = readers[0];
  const size_t strip_rank = found->attention.mix.stage.axes.size() - 3;
  const std::vector<BlockRef> all = s.get_blocks();
  const std::vector<BlockRef> blocks(std::ranges::find(all, block), std::ranges::find(all, last) + 1);
  const auto has_strips = [&](BlockRef own) {
    const auto stage = is_untouched(s, own) ? stage_of(s, own) : std::nullopt;
    return stage && stage->axes.size() > strip_rank;
  };
  if (!std::ranges::all_of(blocks, has_strips)) return false;

  // Whether the stages agree on their strips and their blocks is for `merge` to prove.
  return try_steps(s, [&](Schedule& t) {
    BlockScheduler scheduler(t, strip_rank, target);
    scheduler.multiply(found->scores, found->attention.scores);
    for (bool is_in_blocks = true; const BlockRef own : std::span(blocks).subspan(1)) {
      if (own == found->mix) {
        scheduler.multiply(own, found->attention.mix);
        is_in_blocks = false;
      } else if (is_untouched(t, own)) {
        scheduler.sweep(own, is_in_blocks);
      }
    }
    const LoopRef strips = scheduler.merge();
    if (const auto follower = epilogue_of(t, last)) {
      try_steps(t, [&](Schedule& u) {
        u.reverse_compute_at(*follower, strips);
        split_off_vector(u, u.get_loops(*follower).back(), lanes_for(found->attention.mix.stage, target));
      });
    }
    parallelize(t, {strips}, work_of(found->attention.scores.stage));
  });
}

}  // namespace kiln::cpu
