// Primitives that take a reduction apart.
#include "arith/inverse.h"
#include "ir/reduction.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {

// Legal if, from the loop inwards, each point of the block runs once: it is no longer initialised each time.
BlockRef Schedule::decompose_reduction(BlockRef block, LoopRef loop) {
  Step step(state_, "decompose_reduction", "decompose");
  const Site site = step.take(block);
  const Site target = step.take(loop);
  const Block& reduction = site.block();
  if (reduction.init.empty()) step.refuse("it has no init", "take this step once, on a reduction");
  step.require_under(site, target);
  for (const For* outer : target.loops()) {
    if (!drives_reduction(reduction, outer->var)) continue;
    step.refuse(fmt::format("the init would run in every step of loop '{}'", name_of(outer->var)),
                "choose its outermost reduction loop, or one around that");
  }
  const std::vector<const For*> loops = site.loops();
  const std::span<const For* const> inner = std::span(loops).subspan(target.loops().size());
  const auto spatial =
      map(filter(inner, [&](const For* own) { return !drives_reduction(reduction, own->var); }), &For::var);
  Analyzer analyzer = site.context();
  analyzer.assume(reduction.predicate);
  if (solve(reduction.bindings, reduction.bindings, spatial, analyzer).size() < spatial.size()) {
    step.refuse(
        fmt::format("loop '{}' may compute some of its elements more than once", name_of(target.loop().var)),
        "choose a loop further in");
  }

  for (const Site& other : step.state().writers_of(writes_of(reduction)[0])) {
    const bool continues =
        other.block().init.empty() && std::ranges::any_of(other.block().iterators, &Iterator::is_reduction);
    if (other.block().id == reduction.id || continues || !other.is_under(target.loop())) continue;
    step.refuse(fmt::format("{} may write the same elements inside loop '{}'", other.description(),
                            name_of(target.loop().var)),
                "take this step before partition, or choose a loop further in");
  }
  const Stmt init = step.adopt(init_nest(reduction, inner));
  Block update = reduction;
  update.init = {};
  return step.commit_block(insert_before(replace(step.body(), site.stmt, update), target.stmt, init), init);
}

// Legal for any reducer, since all are associative and commutative.
BlockRef Schedule::rfactor(LoopRef loop, int axis) {
  Step step(state_, "rfactor", "factor");
  const Site target = step.take(loop);
  step.take_text(std::to_string(axis));
  step.require_outermost(target);
  step.require_serial(target);
  const For& factored = target.loop();
  const auto reductions = filter(blocks_in(factored.body), [&](const Site& inner) {
    return drives_reduction(inner.block(), factored.var);
  });
  if (reductions.size() != 1) {
    step.refuse("it is not a reduction loop of exactly one block",
                "choose a loop that drives a reduction iterator");
  }
  const Site site = step.state().find(ref_of(reductions[0].block()));
  const Stage stage = step.require_definition(site);
  const Block& old = site.block();
  const auto rank = static_cast<int>(stage.axes.size());
  if (axis < 0) axis += rank + 1;
  if (axis < 0 || axis > rank) {
    step.refuse("the partial results have no such axis", fmt::format("choose one from 0 to {}", rank));
  }
  const auto with_part = [&](std::vector<Expr> items, const Expr& item) {
    items.insert(items.begin() + axis, item);
    return items;
  };

  // Each reduction loop becomes an iterator of the partial block. Guards on those loops move into its
  // values, so that it stays a plain definition.
  Block partial{.id = next_id(), .name = old.name + "_rf"};
  Block total = old;
  total.iterators.clear();
  total.bindings.clear();
  Substitution old_iterators;
  for (size_t i = 0; i < old.iterators.size(); ++i) {
    if (old.iterators[i].is_reduction) {
      old_iterators.emplace(old.iterators[i].var, old.bindings[i]);
      continue;
    }
    for (Block* block : {&partial, &total}) {
      block->iterators.push_back(old.iterators[i]);
      block->bindings.push_back(old.bindings[i]);
    }
  }
  const std::vector<const For*> loops = site.loops();
  const auto reduces = [&](const For* own) { return drives_reduction(old, own->var); };
  Substitution to_iterators;
  for (const For* own : filter(loops, reduces)) {
    const Iterator iterator{make_var("v" + name_of(own->var)), own->count, own->id() != factored.id()};
    const auto place = static_cast<ptrdiff_t>(iterator.is_reduction ? partial.iterators.size() : axis);
    partial.iterators.insert(partial.iterators.begin() + place, iterator);
    partial.bindings.insert(partial.bindings.begin() + place, own->var);
    to_iterators.emplace(own->var, iterator.var);
  }
  Expr is_step = true;
  total.predicate = true;
  for (const Expr& guard : conjuncts(old.predicate)) {
    Expr& side = uses_any(guard, map(filter(loops, reduces), &For::var)) ? is_step : total.predicate;
    side = side & guard;
  }
  partial.predicate = total.predicate;

  Reduce gather{stage.reduction().reducer, {}, with_part(vars_of(stage.axes), to_iterators.at(factored.var))};
  for (size_t i = 0; i < stage.outputs.size(); ++i) {
    const Buffer& output = stage.outputs[i];
    gather.buffers.push_back(
        step.new_buffer(output.name() + "_rf", output.dtype(), with_part(output.shape(), factored.count)));
    const Expr value = if_then_else(is_step, substitute(stage.reduction().values[i], old_iterators),
                                    stage.reduction().reducer->identity[i]);
    gather.values.push_back(substitute(value, to_iterators));
  }
  partial.init = identity_stores(*stage.reduction().reducer, gather.buffers, gather.indices);
  partial.body = gather;

  // The old block combines them, after its outermost reduction loop and in copies of the loops inside that.
  const Expr part = make_var(name_of(factored.var));
  total.iterators.push_back({make_var("v" + name_of(part)), factored.count, true});
  total.bindings.push_back(part);
  const Indices at = with_part(vars_of(stage.axes), total.iterators.back().var);
  total.body = Reduce{stage.reduction().reducer, stage.outputs, vars_of(stage.axes),
                      map(gather.buffers, [&](const Buffer& buffer) { return buffer(at); })};
  const auto outermost = std::ranges::find_if(loops, reduces);
  Stmt nest = loop_nest({{part, factored.count}}, total);
  for (auto own = loops.end(); own-- != outermost + 1;) {
    if (!reduces(*own)) nest = with_body(**own, nest);
  }
  nest = with_identity_of(step.adopt(fresh_copy(nest)), old);

  const Stmt partials = step.adopt(partial);
  const Stmt body = edit_at(replace(step.body(), site.stmt, partials), (*outermost)->id(),
                            [&](const Stmt& found) { return sequence({found, nest}); });
  return step.commit_block(body, partials);
}

}  // namespace kiln
