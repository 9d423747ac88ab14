#include "targets/rule_tools.h"

#include "arith/access.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// Code that is larger than this, written out as a tree, is better left in several blocks.
constexpr int64_t kMaxInlinedSize = 2000;
constexpr size_t kMaxGathers = 3;

int64_t count_reads(const Expr& expr, const Buffer& buffer) {
  int64_t count = expr->op == Op::Load && expr->buffer() == buffer ? 1 : 0;
  for (const Expr& operand : expr->operands) {
    count += operand->reads_memory ? count_reads(operand, buffer) : 0;
  }
  return count;
}

/// Inlined into a map that transposes it, each of the producer's dense loads would become a gather.
bool would_gather(const Stage& producer, const Stage& consumer, const Expr& load) {
  const auto along = contiguous_axis(producer);
  const auto across = contiguous_axis(consumer);
  if (!along || !across || !consumer.is_map() || stride_of(consumer, load, consumer.axes[*across].var) <= 1) {
    return false;
  }
  const auto is_dense = [&](const Expr& own) {
    return stride_of(producer, own, producer.axes[*along].var) == 1;
  };
  return filter(producer.loads(), is_dense).size() > kMaxGathers;
}

/// Whether the view repeats elements along its rows, as `scale[k // 32]` does, and the consumer reads it many
/// times over. Inlined, each of those reads would be a gather.
bool repeats_gathers(const Stage& view, const Stage& consumer, const Expr& load) {
  const auto along = contiguous_axis(view);
  const auto is_quotient = [&](const Expr& index) {
    return index->op == Op::FloorDiv && equal(index->operands[0], view.axes[*along].var);
  };
  return along && std::ranges::any_of(view.value()->operands, is_quotient) && !reads_once(consumer, load);
}

bool stays_small(const Stage& producer, const Stage& consumer) {
  return std::ranges::all_of(consumer.values(), [&](const Expr& own) {
    return own->size <= kMaxInlinedSize &&
           own->size + count_reads(own, producer.output()) * producer.value()->size <= kMaxInlinedSize;
  });
}

/// Whether the block is an anchor, or a map on the way from one.
bool follows_anchor(const Schedule& s, BlockRef block) {
  const Pattern pattern = s.describe(block).pattern;
  if (pattern != Pattern::Map) return pattern == Pattern::Contraction || pattern == Pattern::Window;
  return std::ranges::any_of(s.get_producers(block),
                             [&](BlockRef producer) { return follows_anchor(s, producer); });
}

bool is_worth_inlining(const Stage& producer, const Stage& consumer, bool is_only_consumer) {
  if (!stays_small(producer, consumer)) return false;
  const Expr& value = producer.value();
  const Pattern pattern = pattern_of(consumer);
  if (pattern == Pattern::Contraction || pattern == Pattern::Window) return is_view(producer);
  const auto loads =
      filter(consumer.loads(), [&](const Expr& load) { return load->buffer() == producer.output(); });
  if (loads.size() > 1) return is_view(producer);
  const bool is_trivial = cost_of(value) <= 2 && loads_of(value).size() <= 2;
  // Left as a table, it is gathered once and then read as vectors.
  if (is_view(producer) && repeats_gathers(producer, consumer, loads[0])) return false;
  return is_trivial ||
         (is_only_consumer && reads_once(consumer, loads[0]) && !would_gather(producer, consumer, loads[0]));
}

}  // namespace

std::optional<Stage> stage_of(const Schedule& s, BlockRef block) {
  return as_stage(s.state().find(block).block());
}

bool is_untouched(const Schedule& s, BlockRef block) {
  const Site site = s.state().find(block);
  const std::vector<const For*> loops = site.loops();
  const auto is_plain = [](const For* loop) {
    return loop->kind == LoopKind::Serial && loop->body.as<Sequence>() == nullptr;
  };
  return site.owner() == nullptr && std::ranges::all_of(loops, is_plain) && is_true(site.block().predicate) &&
         equal(site.block().bindings, map(loops, &For::var));
}

OwnLoops own_loops(const Schedule& s, BlockRef block) {
  const Site site = s.state().find(block);
  const Stage stage = as_stage(site.block()).value();
  const std::vector<Expr> iterators = map(site.block().iterators, &Iterator::var);
  const std::vector<const For*> loops = site.loops();
  KILN_ASSERT(loops.size() >= iterators.size());
  const auto loop_of = [&](const Axis& axis) {
    return ref_of(*loops[loops.size() - iterators.size() + index_of(iterators, axis.var)]);
  };
  return {map(stage.axes, loop_of), map(stage.reduce_axes(), loop_of)};
}

std::optional<Contraction> matrix_product_of(const Schedule& s, BlockRef block) {
  const auto stage = stage_of(s, block);
  auto product = stage ? match_contraction(*stage) : std::nullopt;
  return product && product->pattern() == Pattern::Contraction ? product : std::nullopt;
}

std::optional<AttentionBlocks> find_attention(const Schedule& s, BlockRef first) {
  if (!matrix_product_of(s, first)) return std::nullopt;
  std::vector<BlockRef> blocks = s.get_blocks();
  blocks.erase(blocks.begin(), std::ranges::find(blocks, first));
  std::erase_if(blocks, [&](BlockRef block) { return !is_untouched(s, block) || !stage_of(s, block); });
  if (!contains(blocks, first)) return std::nullopt;

  const auto found = match_attention(map(blocks, [&](BlockRef block) { return stage_of(s, block).value(); }));
  if (!found) return std::nullopt;
  return AttentionBlocks{*found, first, blocks[found->weights_at], blocks[found->mix_at]};
}

int64_t typical_extent(const Schedule& s, LoopRef loop) { return typical(s.state().find(loop).loop().count); }
bool is_unit(const Schedule& s, LoopRef loop) { return is_int(s.state().find(loop).loop().count, 1); }

std::vector<LoopRef> unit_loops(const Schedule& s, const std::vector<LoopRef>& loops) {
  return filter(loops, [&](LoopRef loop) { return is_unit(s, loop); });
}

std::vector<LoopRef> real_loops(const Schedule& s, const std::vector<LoopRef>& loops) {
  return filter(loops, [&](LoopRef loop) { return !is_unit(s, loop); });
}

bool is_short(const Schedule& s, LoopRef loop, int64_t most) {
  const int64_t extent = s.state().find(loop).loop().count.as_int().value_or(0);
  return extent >= 1 && extent <= most;
}

std::optional<int64_t> stride_of(const Stage& stage, const Expr& load, const Expr& axis) {
  Analyzer analyzer(stage.all_axes());
  const auto stride = stride_along(address_of(load->buffer(), load->operands, analyzer), axis);
  return stride && stride->is_constant() ? std::optional(stride->constant()) : std::nullopt;
}

bool try_steps(Schedule& s, FunctionRef<void(Schedule&)> steps) {
  Schedule trial = s;
  try {
    steps(trial);
  } catch (const ScheduleError& refusal) {
    keep_notes(s, trial);
    // The hint on the next line is for a schedule's author.
    const std::string_view reason = refusal.what();
    add_note(s, fmt::format("refused: {}", reason.substr(0, reason.find('\n'))));
    return false;
  }
  s = trial;
  return true;
}

void keep_notes(Schedule& s, const Schedule& trial) {
  for (const Note& note : std::span(trial.state().notes()).subspan(s.state().notes().size())) {
    add_note(s, note.text);
  }
}

bool can_inline_cheaply(const Schedule& s, BlockRef block) {
  constexpr int64_t kMaxRepeatedCost = 24;
  const Stage producer = stage_of(s, block).value();
  return std::ranges::all_of(s.get_consumers(block), [&](BlockRef reader) {
    const auto consumer = stage_of(s, reader);
    if (!consumer || !stays_small(producer, *consumer)) return false;
    const auto reads =
        filter(consumer->loads(), [&](const Expr& load) { return load->buffer() == producer.output(); });
    return (std::ssize(reads) - 1) * cost_of(producer.value()) <= kMaxRepeatedCost;
  });
}

// From the last block back, so that both sides of a diamond have met in one consumer before its top is
// judged.
void inline_cheap_maps(Schedule& s) {
  const std::vector<BlockRef> blocks = s.get_blocks();
  for (size_t i = blocks.size(); i-- > 0;) {
    const auto stage = stage_of(s, blocks[i]);
    if (!stage || !stage->is_map() || s.state().is_output(stage->output())) continue;
    if (stage->output()->panel_width) continue;  // It was made to be read as it lies.
    const std::vector<BlockRef> consumers = s.get_consumers(blocks[i]);
    const auto gains = [&](BlockRef block) {
      const auto consumer = stage_of(s, block);
      // An epilogue stays with its tiles.
      if (consumer && is_padding(*consumer) && follows_anchor(s, blocks[i])) return false;
      return consumer && is_worth_inlining(*stage, *consumer, consumers.size() == 1);
    };
    if (std::ranges::all_of(consumers, gains)) s.compute_inline(blocks[i]);
  }
}

}  // namespace kiln
