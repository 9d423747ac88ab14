#pragma once

#include <optional>
#include <vector>

#include "arith/typical.h"
#include "compute/attention.h"
#include "compute/pattern.h"
#include "kiln/schedule.h"
#include "schedule/state.h"

namespace kiln {

// What the rules of every target ask of a schedule.

/// The block as a compute definition, if it is one.
std::optional<Stage> stage_of(const Schedule& s, BlockRef block);

/// Whether the block still stands alone in a plain loop nest, with a loop for each iterator.
bool is_untouched(const Schedule& s, BlockRef block);

/// The block's innermost loops, which are one for each iterator if it is untouched or has just been
/// moved by `compute_at`: in the order of the stage's axes, and of its reduction axes.
struct OwnLoops {
  std::vector<LoopRef> spatial;
  std::vector<LoopRef> reduction;
};
OwnLoops own_loops(const Schedule& s, BlockRef block);

/// The block as a contraction in which an element serves many results, if it is one.
std::optional<Contraction> matrix_product_of(const Schedule& s, BlockRef block);

/// Attention among blocks that no step has touched.
struct AttentionBlocks {
  Attention attention;
  BlockRef scores;
  BlockRef weights;
  BlockRef mix;
};
std::optional<AttentionBlocks> find_attention(const Schedule& s, BlockRef first);

int64_t typical_extent(const Schedule& s, LoopRef loop);
bool is_unit(const Schedule& s, LoopRef loop);
/// The loops whose extent is 1, and the others.
std::vector<LoopRef> unit_loops(const Schedule& s, const std::vector<LoopRef>& loops);
std::vector<LoopRef> real_loops(const Schedule& s, const std::vector<LoopRef>& loops);

/// Whether the loop's extent is a constant from 1 to `most`, so that it may be unrolled.
bool is_short(const Schedule& s, LoopRef loop, int64_t most);

/// How many elements a load moves for each step along an axis of its stage, if that is a constant.
std::optional<int64_t> stride_of(const Stage& stage, const Expr& load, const Expr& axis);

/// Takes optional steps if the schedule accepts them all, and otherwise none. A primitive's own check is
/// the only judge of what is legal, so this is how a rule asks. A refusal is noted in the trace.
bool try_steps(Schedule& s, FunctionRef<void(Schedule&)> steps);

/// Adds the notes that a schedule has gained in a trial that is then given up.
void keep_notes(Schedule& s, const Schedule& trial);

/// Whether a map can be inlined without its consumers growing too large, or doing much of its work twice.
bool can_inline_cheaply(const Schedule& s, BlockRef block);

/// Inlines each map that costs no more in its consumers than by itself. Padding is left to the rules.
void inline_cheap_maps(Schedule& s);

}  // namespace kiln
