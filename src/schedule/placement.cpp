// Primitives that move a block into another block's loops.
#include "arith/inverse.h"
#include "arith/simplify.h"
#include "ir/reduction.h"
#include "schedule/dependence.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

Analyzer inside(const Site& loop) {
  Analyzer analyzer = loop.context();
  analyzer.bind(loop.loop());
  return analyzer;
}

/// The block that leaves the final values in a buffer: its only writer, or its one reduction after the init.
Site final_writer(const Step& step, const Buffer& buffer) {
  const std::vector<Site> writers = step.state().writers_of(buffer);
  const auto accumulates = [](const Site& site) {
    return std::ranges::count(accesses_of(site.block().body), Access::Kind::ReductionStep, &Access::kind) > 0;
  };
  if (writers.size() > 1 &&
      (std::ranges::count_if(writers, accumulates) != 1 || !accumulates(writers.back()))) {
    step.refuse(fmt::format("more than one block writes '{}'", buffer.name()),
                "take this step before partition or decompose_padding");
  }
  return writers.back();
}

/// A block may not leave behind a producer that is computed for it.
void require_producers_follow(const Step& step, const Site& block, const Site& loop) {
  for (const Site& producer : step.state().producers_of(block.block())) {
    const size_t depth = shared_depth(producer, block);
    if (depth == 0) continue;
    const For& shared = *block.loops()[depth - 1];
    if (shared.id() == loop.loop().id() || loop.is_under(shared)) continue;
    step.refuse(fmt::format("its producer, {}, is computed inside loop '{}'", producer.description(),
                            name_of(shared.var)),
                "place consumers first and their producers afterwards");
  }
}

/// Checks the schedule's invariant for the block, in its new place, and one buffer that it reads.
void require_covered(const Step& step, const Stmt& body, const Block& block, const Buffer& buffer) {
  if (step.state().writers_of(buffer).empty()) return;
  const std::vector<Site> blocks = blocks_in(body);
  const auto site_of = [&](int64_t id) {
    return *std::ranges::find(blocks, id, [](const Site& site) { return site.block().id; });
  };
  const Site reader = site_of(block.id);
  const auto is_near = [&](const Site& writer) {
    return shared_depth(site_of(writer.block().id), reader) > 0;
  };
  if (std::ranges::none_of(step.state().writers_of(buffer), is_near)) return;

  const Site writer = site_of(final_writer(step, buffer).block().id);
  const size_t depth = shared_depth(writer, reader);
  const Site shared{reader.ancestors[depth - 1],
                    {reader.ancestors.begin(), reader.ancestors.begin() + static_cast<ptrdiff_t>(depth) - 1}};
  // Each block with the loops that are its own, and nothing else in them.
  const auto own_accesses = [&](const Site& site) {
    Stmt nest = site.stmt;
    for (size_t i = site.ancestors.size(); i-- > depth;) nest = with_body(*site.ancestors[i].as<For>(), nest);
    return accesses_of(nest, buffer);
  };
  const auto reduces = [&](const For* loop) { return drives_reduction(writer.block(), loop->var); };
  const bool is_finished = std::ranges::none_of(concatenated(shared.loops(), {&shared.loop()}), reduces);
  const Access write = filter(own_accesses(writer), &Access::writes).back();
  Analyzer analyzer = inside(shared);
  if (is_finished && std::ranges::all_of(own_accesses(reader),
                                         [&](const Access& read) { return covers(write, read, analyzer); })) {
    return;
  }
  step.refuse(fmt::format("an iteration of loop '{}' does not finish all that it would read of '{}'",
                          name_of(shared.loop().var), buffer.name()),
              "choose a loop further out, or use compute_at on the producer");
}

/// Moves the block, now in `nest`, into the loop's body. `position` picks the place among its statements.
Stmt move_into(const Step& step, const Site& block, const Site& loop, const Stmt& nest,
               FunctionRef<size_t(const std::vector<Stmt>&)> position) {
  return edit_at(replace(step.body(), block.stmt, {}), loop.loop().id(), [&](const Stmt& found) {
    std::vector<Stmt> parts = statements_of(found.as<For>()->body);
    parts.insert(parts.begin() + static_cast<ptrdiff_t>(position(parts)), nest);
    return with_body(*found.as<For>(), sequence(parts));
  });
}

/// The block's iterators stay in range.
Expr domain_of(const Block& block) {
  Expr inside = true;
  for (size_t i = 0; i < block.iterators.size(); ++i) {
    if (!block.iterators[i].is_reduction) {
      inside = inside & (block.bindings[i] >= 0) & (block.bindings[i] < block.iterators[i].extent);
    }
  }
  return inside;
}

/// Whether the loops give each spatial point of the block once, but for the overlap of a shifted tile.
bool runs_once(const Block& block, const std::vector<Expr>& loop_vars, Analyzer& analyzer) {
  const Analyzer::Scope scope(analyzer);
  analyzer.assume(block.predicate);
  const auto unshifted = [](const Expr& node) { return node->op == Op::Min ? node->operands[0] : node; };
  const auto bindings = map(block.bindings, [&](const Expr& binding) { return rewrite(binding, unshifted); });
  const auto spatial = filter(loop_vars, [&](const Expr& var) { return !drives_reduction(block, var); });
  return solve(bindings, bindings, spatial, analyzer).size() == spatial.size();
}

/// Where a consumer reads what a producer writes, one pair of indices for each dimension in which the
/// consumer follows the producer point by point.
struct Correspondence {
  std::vector<Expr> read;
  std::vector<Expr> written;
  std::vector<Expr> extents;
  bool is_complete = true;
};

Correspondence correspond(const Step& step, const Site& site, const Stage& consumer, const Block& producer) {
  const std::vector<Buffer> buffers = writes_of(producer);
  const auto is_produced = [&](const Access& access) { return contains(buffers, access.buffer); };
  const std::vector<Access> reads = filter(accesses_of(site.block().body), is_produced);
  if (std::ranges::none_of(reads, [](const Access& read) { return read.conditions.empty(); })) {
    step.refuse(fmt::format("it reads '{}' only under a condition", reads[0].buffer.name()),
                "use compute_at on the producer instead");
  }
  const Indices written = substitute(accesses_of(producer.body).back().indices, bindings_of(producer));
  Correspondence pairs;
  for (size_t i = 0; i < written.size(); ++i) {
    const Expr& index = reads[0].indices[i];
    const auto agrees = [&](const Access& read) { return can_prove_equal(read.indices[i], index); };
    if (is_index(index) && !uses_any(index, vars_of(consumer.reduce_axes())) &&
        std::ranges::all_of(reads, agrees)) {
      pairs.read.push_back(index);
      pairs.written.push_back(written[i]);
      pairs.extents.push_back(buffers[0].shape()[i]);
    } else {
      pairs.is_complete = false;
    }
  }
  return pairs;
}

/// Makes the block read `buffer` at the producer's index `written` in place of its own, `read`. It runs only
/// where the two are equal. A local buffer needs this: across a reshape, lowering might otherwise fail to
/// prove that a thread reads only what it has written itself.
void read_as_written(Block& block, const Buffer& buffer, const Expr& read, const Expr& written,
                     const Expr& extent) {
  if (Linear::of(substitute(read, bindings_of(block)) - written).is_zero()) return;
  const Expr var = make_var("v" + buffer.name());
  block.iterators.push_back({var, extent});
  block.bindings.push_back(Linear::of(written).expr());
  block.body = map_elements(block.body, [&](Element element) {
    for (Expr& index : element.indices) {
      if (element.buffer == buffer && equal(index, read)) index = var;
    }
    return element;
  });
}

}  // namespace

// Legal if every consumer is under the loop: the block then computes a box around what they read.
void Schedule::compute_at(BlockRef block, LoopRef loop) {
  Step step(state_, "compute_at", "move");
  const Site site = step.take(block);
  const Site target = step.take(loop);
  const Stage stage = step.require_definition(site);
  step.require_outermost(target);
  for (const Buffer& output : stage.outputs) step.require_temporary(output);
  for (const Site& consumer : step.state().consumers_of(site.block())) {
    if (consumer.is_under(target.loop())) continue;
    step.refuse(fmt::format("its consumer, {}, is not under loop '{}'", consumer.description(),
                            name_of(target.loop().var)),
                "choose a loop around all its consumers");
  }
  require_producers_follow(step, site, target);

  Analyzer analyzer = inside(target);
  const auto is_read = [&](const Access& access) {
    return access.kind == Access::Kind::Read && contains(stage.outputs, access.buffer);
  };
  const std::vector<Access> reads = filter(accesses_of(target.loop().body), is_read);
  if (reads.empty()) step.refuse("nothing reads its result", "leave it where it is");
  const std::vector<Span> region = region_of(reads, analyzer);

  // Each iterator gets a loop over its part of that box, with a guard where the box may stick out.
  Block placed = site.block();
  std::vector<Axis> loops;
  for (size_t i = 0; i < placed.iterators.size(); ++i) {
    const Iterator& iterator = placed.iterators[i];
    const Span span = iterator.is_reduction ? Span{0, iterator.extent}
                                            : region[index_of(vars_of(stage.axes), iterator.var)];
    loops.push_back({step.new_loop_var(loop_name_of(iterator)), span.extent});
    placed.bindings[i] = Linear::of(span.min + loops.back().var).expr();
    if (!iterator.is_reduction) analyzer.bind(loops.back().var, 0, span.extent);
  }
  placed.predicate = all_of(
      filter(conjuncts(domain_of(placed)), [&](const Expr& bound) { return !analyzer.can_prove(bound); }));

  const Stmt body =
      move_into(step, site, target, loop_nest(loops, placed), [&](const std::vector<Stmt>& parts) {
        return std::ranges::find_if(
                   parts, [&](const Stmt& part) { return overlaps(buffers_read(part), stage.outputs); }) -
               parts.begin();
      });
  for (const Buffer& input : stage.inputs()) require_covered(step, body, placed, input);
  step.commit(body);
}

// Legal if the producer has finished its elements by the end of an iteration. The block then runs at
// just the points whose reads those are.
void Schedule::reverse_compute_at(BlockRef block, LoopRef loop) {
  Step step(state_, "reverse_compute_at", "move");
  const Site site = step.take(block);
  const Site target = step.take(loop);
  const Stage stage = step.require_definition(site);
  step.require_outermost(target);
  const std::string loop_text = fmt::format("loop '{}'", name_of(target.loop().var));

  const std::vector<Site> producers = step.state().producers_of(site.block());
  if (producers.empty() || !producers.back().is_under(target.loop())) {
    step.refuse(fmt::format("its last producer is not under {}", loop_text),
                "choose a loop of the producer that runs last");
  }
  for (const Site& consumer : step.state().consumers_of(site.block())) {
    if (shared_depth(consumer, site) == 0) continue;
    step.refuse(fmt::format("it shares loops with its consumer, {}", consumer.description()),
                "place producers first and their consumers afterwards");
  }
  require_producers_follow(step, site, target);
  const Site leader = final_writer(step, writes_of(producers.back().block())[0]);
  const Block& producer = leader.block();
  if (producer.body.as<Store>() == nullptr && producer.body.as<Reduce>() == nullptr) {
    step.refuse(fmt::format("its producer, {}, is opaque", leader.description()),
                "take this step before blockize");
  }
  const std::vector<const For*> around = leader.loops();
  const auto inner = around.begin() + static_cast<ptrdiff_t>(target.ancestors.size()) + 1;
  if (std::any_of(around.begin(), inner,
                  [&](const For* outer) { return drives_reduction(producer, outer->var); })) {
    step.refuse(fmt::format("{} holds only partial results of {}", loop_text, leader.description()),
                "choose a loop outside every reduction loop");
  }

  // The producer's loops, as far as they lead the consumer; then whole loops for the iterators left over.
  const Correspondence pairs = correspond(step, site, stage, producer);
  Analyzer over_consumer(stage.axes);
  Substitution point = solve(pairs.read, pairs.written, vars_of(stage.axes), over_consumer);
  std::vector<Axis> loops;
  std::vector<Expr> dropped;
  Substitution copies;
  for (const For* own : std::span(inner, around.end())) {
    if (uses(pairs.written, own->var)) {
      loops.push_back({step.new_loop_var(name_of(own->var)), own->count});
      copies.emplace(own->var, loops.back().var);
    } else {
      dropped.push_back(own->var);
    }
  }
  Block placed = site.block();
  for (size_t i = 0; i < placed.iterators.size(); ++i) {
    const Iterator& iterator = placed.iterators[i];
    if (!point.contains(iterator.var)) {
      point[iterator.var] =
          loops.emplace_back(Axis{step.new_loop_var(loop_name_of(iterator)), iterator.extent}).var;
    }
    placed.bindings[i] = Linear::of(substitute(point.at(iterator.var), copies)).expr();
  }

  // What the producer's guards and the new loops do not already ensure becomes the predicate.
  const auto guards =
      filter(conjuncts(producer.predicate), [&](const Expr& guard) { return !uses_any(guard, dropped); });
  placed.predicate = substitute(all_of(guards), copies);
  Analyzer analyzer = inside(target);
  for (const auto& [var, extent] : loops) {
    if (!drives_reduction(placed, var)) analyzer.bind(var, 0, extent);
  }
  analyzer.assume(placed.predicate);
  Expr is_its_turn = domain_of(placed);
  for (size_t i = 0; i < pairs.read.size(); ++i) {
    is_its_turn = is_its_turn &
                  (substitute(pairs.read[i], bindings_of(placed)) == substitute(pairs.written[i], copies));
  }
  // Digits are easiest to put together again before the ranges of the loops have cut them apart.
  placed.predicate = placed.predicate & analyzer.simplify(simplify(is_its_turn));
  // Later steps could move a repeating loop inside the init, and the reduction would count twice.
  const std::vector<Expr> outer_vars = map(std::span(around.begin(), inner), &For::var);
  if (!stage.is_map() && !runs_once(placed, concatenated(outer_vars, vars_of(loops)), analyzer)) {
    step.refuse(fmt::format("several iterations of {} would compute the same results", loop_text),
                "choose a loop further out");
  }

  if (const Buffer source = writes_of(producer)[0]; source->scope == Scope::Local && stage.is_map()) {
    for (size_t i = 0; i < pairs.read.size(); ++i) {
      if (pairs.read[i]->op == Op::Var || is_const(pairs.read[i])) continue;
      read_as_written(placed, source, pairs.read[i], substitute(pairs.written[i], copies), pairs.extents[i]);
    }
  }

  const Stmt body =
      move_into(step, site, target, loop_nest(loops, placed), [&](const std::vector<Stmt>& parts) {
        const auto produces = [&](const Stmt& part) {
          return overlaps(buffers_written(part), stage.inputs());
        };
        return parts.rend() - std::find_if(parts.rbegin(), parts.rend(), produces);
      });
  const auto only_reduces = [&](const Expr& var) { return drives_reduction(producer, var); };
  const bool follows_exactly = pairs.is_complete && std::ranges::all_of(dropped, only_reduces);
  for (const Buffer& input : stage.inputs()) {
    if (!follows_exactly || !contains(writes_of(producer), input)) require_covered(step, body, placed, input);
  }
  step.commit(body);
}

}  // namespace kiln
