#include "targets/transforms.h"

#include "arith/analyzer.h"
#include "support/containers.h"
#include "targets/tiles.h"

namespace kiln {
namespace {

constexpr int64_t kMaxPeriod = 9;

/// What the stage's selects compare with a constant.
std::vector<Expr> selectors_of(const Stage& stage) {
  std::vector<Expr> selectors;
  walk(stage.value(), [&](const Expr& node) {
    if (node->op != Op::Select || node->operands[0]->op != Op::Eq) return;
    const std::vector<Expr>& sides = node->operands[0]->operands;
    if (is_index(sides[0]) && is_const(sides[1])) selectors.push_back(sides[0]);
  });
  return selectors;
}

/// For each axis that one of the selectors is, or is a remainder of, how many values that takes.
std::map<size_t, int64_t> periods_of(const Stage& stage, const std::vector<Expr>& selectors) {
  std::map<size_t, int64_t> periods;
  for (const Expr& selector : selectors) {
    const bool is_remainder = selector->op == Op::FloorMod;
    const size_t axis = index_of(vars_of(stage.axes), is_remainder ? selector->operands[0] : selector);
    if (axis == stage.axes.size()) continue;
    const int64_t period =
        (is_remainder ? selector->operands[1] : stage.axes[axis].extent).as_int().value_or(0);
    if (period > 1 && period <= kMaxPeriod) periods[axis] = period;
  }
  return periods;
}

/// The direct convolution seldom runs, so it gets little code: a row of the tile at a time, or all of a small
/// tile.
void compute_fallback(Schedule& s, BlockRef block, LoopRef tile, int64_t lanes, Tail tail) {
  constexpr int64_t kMostSums = 9;
  inline_padding(s, block);
  s.compute_at(block, tile);
  s.set_scope(block, Scope::Local);
  OwnLoops loops = own_loops(s, block);
  const auto [vectors, lane] = split_in_two(s, loops.spatial.back(), lanes, tail);
  loops.spatial.back() = vectors;
  std::vector<LoopRef> registers = {lane};
  for (int64_t sums = 1; !loops.spatial.empty() && is_short(s, loops.spatial.back(), kMostSums / sums);) {
    sums *= typical_extent(s, loops.spatial.back());
    registers.insert(registers.begin(), loops.spatial.back());
    loops.spatial.pop_back();
  }
  s.reorder(concatenated(concatenated(loops.spatial, loops.reduction), registers));
  keep_in_registers(s, registers);
}

}  // namespace

std::optional<BlockRef> fallback_reader_of(const Schedule& s, BlockRef block) {
  const std::vector<BlockRef> consumers = s.get_consumers(block);
  if (consumers.size() != 1 || contains(s.get_output_blocks(), block) || !is_untouched(s, consumers[0])) {
    return std::nullopt;
  }
  const auto own = stage_of(s, block);
  const auto reader = stage_of(s, consumers[0]);
  const bool chooses = own && !own->is_map() && reader && falls_back_on(*reader, own->output());
  return chooses ? std::optional(consumers[0]) : std::nullopt;
}

std::optional<std::vector<LoopRef>> tile_transform(Schedule& s, BlockRef block, int64_t lanes, Tail tail) {
  const auto stage = stage_of(s, block);
  if (!stage || !stage->is_map() || selectors_of(*stage).empty()) return std::nullopt;

  // A producer that also chooses, and serves only this block, is the transform's first half.
  std::vector<Expr> selectors = selectors_of(*stage);
  std::vector<BlockRef> halves;
  std::vector<BlockRef> fallbacks;
  for (const BlockRef producer : s.get_producers(block)) {
    if (is_untouched(s, producer) && fallback_reader_of(s, producer)) fallbacks.push_back(producer);
    const auto half = stage_of(s, producer);
    const bool is_ours = is_untouched(s, producer) && s.get_consumers(producer).size() == 1 &&
                         !contains(s.get_output_blocks(), producer);
    if (!is_ours || !half || !half->is_map()) continue;
    const std::vector<Expr> own =
        filter(selectors_of(*half), [](const Expr& selector) { return selector->op == Op::Var; });
    if (own.empty() || own.size() < selectors_of(*half).size()) continue;
    halves.push_back(producer);
    for (const Expr& load : stage->loads()) {
      if (load->buffer() == half->output()) {
        append(selectors, substitute(own, pair_up(vars_of(half->axes), load->operands)));
      }
    }
  }
  const std::map<size_t, int64_t> periods = periods_of(*stage, selectors);
  const size_t last = stage->axes.size() - 1;
  if (periods.empty() || periods.size() > 2 || periods.contains(last)) return std::nullopt;

  std::vector<LoopRef> outer;
  std::vector<LoopRef> tile;
  const std::vector<LoopRef> loops = own_loops(s, block).spatial;
  for (size_t i = 0; i < loops.size(); ++i) {
    if (i != last && !periods.contains(i)) {
      outer.push_back(loops[i]);
      continue;
    }
    // A last tile of unknown size would keep its guards, and they cost little beside a transform.
    const auto [tiles, within] = split_in_two(s, loops[i], i == last ? lanes : periods.at(i),
                                              is_const(stage->axes[i].extent) ? tail : Tail::Guard);
    outer.push_back(tiles);
    tile.push_back(within);
  }
  s.reorder(concatenated(outer, tile));
  for (const BlockRef half : halves) {
    try_steps(s, [&](Schedule& t) {
      t.compute_at(half, outer.back());
      t.set_scope(half, Scope::Local);
      const std::vector<LoopRef> own = own_loops(t, half).spatial;
      for (const LoopRef loop : std::span(own).first(own.size() - 1)) {
        if (is_short(t, loop, kMaxPeriod)) t.unroll(loop);
      }
      t.vectorize(t.split(own.back(), {std::nullopt, lanes}, tail)[1]);
    });
  }
  for (const BlockRef fallback : fallbacks) {
    try_steps(s, [&](Schedule& t) { compute_fallback(t, fallback, outer.back(), lanes, tail); });
  }
  keep_in_registers(s, tile);
  return outer;
}

}  // namespace kiln
