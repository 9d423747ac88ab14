// Primitives that add padding, or take it out of a block.
#include "arith/simplify.h"
#include "compute/loop_nests.h"
#include "compute/pattern.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// A copy into a larger buffer, with zeros beyond the source, or into a smaller one.
Stmt resizing_nest(Step& step, const Buffer& from, const Buffer& to) {
  Stage copy = copy_stage(to, to.name());
  Expr inside = true;
  for (size_t i = 0; i < to.rank(); ++i) {
    if (!can_prove(to.shape()[i] <= from.shape()[i])) inside = inside & (copy.axes[i].var < from.shape()[i]);
  }
  copy.outputs = {to};
  copy.values = {if_then_else(inside, from(vars_of(copy.axes)), int_constant(to.dtype(), 0))};
  return step.adopt(to_loop_nest(copy));
}

}  // namespace

// Legal if a padded reduction step multiplies zero by zero: zero by infinity would not vanish.
void Schedule::pad_einsum(BlockRef block, const std::vector<int64_t>& multiples) {
  Step step(state_, "pad_einsum", "pad");
  const Site site = step.take(block);
  step.take_text(fmt::format("[{}]", fmt::join(multiples, ", ")));
  const Stage stage = step.require_definition(site);
  Block padded = site.block();
  const std::vector<const For*> loops = site.loops();
  const auto is_serial = [](const For* loop) { return loop->kind == LoopKind::Serial; };
  if (blocks_in(site.root()).size() > 1 || !find_all<Evaluate>(site.root()).empty() ||
      !is_true(padded.predicate) || !equal(padded.bindings, map(loops, &For::var)) ||
      !std::ranges::all_of(loops, is_serial)) {
    step.refuse("its loops have already been scheduled", "pad first");
  }
  if (multiples.size() != loops.size() ||
      std::ranges::any_of(multiples, [](int64_t m) { return m < 1 || m > (1 << 20); })) {
    step.refuse(fmt::format("it takes a positive multiple for each of its {} iterators", loops.size()),
                "give 1 for an iterator that needs no padding");
  }
  const std::vector<Expr> vars = map(padded.iterators, &Iterator::var);
  const auto is_plain_load = [&](const Expr& factor) {
    if (factor->op != Op::Load) return false;
    const auto spans = [&](const Expr& index, const Expr& extent) {
      return index_of(vars, index) < vars.size() &&
             equal(padded.iterators[index_of(vars, index)].extent, extent);
    };
    return std::ranges::equal(factor->operands, factor->buffer().shape(), spans) &&
           !step.state().has_holes(factor->buffer());
  };
  const std::vector<Expr>& factors = stage.values[0]->operands;
  if (!factors_of(stage) || !std::ranges::all_of(factors, is_plain_load)) {
    step.refuse("it is not a sum of products of two tensors that are indexed by whole iterators",
                "reindex its operands first");
  }

  std::vector<Axis> new_loops;
  for (size_t i = 0; i < loops.size(); ++i) {
    Iterator& iterator = padded.iterators[i];
    const Expr extent = simplify(ceil_div(iterator.extent, multiples[i]) * multiples[i]);
    if (iterator.is_reduction && !equal(extent, iterator.extent) &&
        !(uses(factors[0], iterator.var) && uses(factors[1], iterator.var))) {
      step.refuse(fmt::format("only one factor depends on loop '{}'", name_of(loops[i]->var)),
                  "give 1 for that iterator");
    }
    iterator.extent = extent;
    new_loops.push_back({loops[i]->var, extent});
  }
  const auto padded_like = [&](const Buffer& buffer, const Indices& indices) {
    const Shape shape =
        map(indices, [&](const Expr& index) { return padded.iterators[index_of(vars, index)].extent; });
    return equal(shape, buffer.shape()) ? buffer
                                        : step.new_buffer(buffer.name() + "_pad", buffer.dtype(), shape);
  };

  std::vector<Stmt> nests;
  const std::vector<Expr> loads = map(factors, [&](const Expr& factor) {
    const Buffer buffer = padded_like(factor->buffer(), factor->operands);
    if (buffer != factor->buffer()) nests.push_back(resizing_nest(step, factor->buffer(), buffer));
    return buffer(factor->operands);
  });
  const Buffer result = padded_like(stage.output(), vars_of(stage.axes));
  padded.init = replace_buffer(padded.init, stage.output(), result);
  padded.body = Reduce{stage.reducer, {result}, vars_of(stage.axes), {loads[0] * loads[1]}};
  nests.push_back(loop_nest(new_loops, padded));
  if (result != stage.output()) nests.push_back(resizing_nest(step, result, stage.output()));
  step.commit(replace(step.body(), site.root(), sequence(nests)));
}

BlockRef Schedule::decompose_padding(BlockRef block, LoopRef loop) {
  Step step(state_, "decompose_padding", "decompose the padding of");
  const Site site = step.take(block);
  const Site target = step.take(loop);
  const Stage stage = step.require_definition(site);
  const std::vector<Expr>& parts = stage.values[0]->operands;
  if (!stage.is_map() || stage.values[0]->op != Op::IfThenElse || parts[0]->reads_memory ||
      !is_const(parts[2])) {
    step.refuse("it is not if_then_else(a condition on indices, a value, a constant)",
                "take this step on a block that pads");
  }
  if (!site.is_under(target.loop())) {
    step.refuse(fmt::format("it is not under loop '{}'", name_of(target.loop().var)),
                "choose one of its own loops");
  }

  const Expr inside = substitute(parts[0], bindings_of(site.block()));
  const auto part = [&](const Expr& condition, const Expr& value) {
    Block own = site.block();
    own.predicate = own.predicate & condition;
    own.body = Store{stage.output(), vars_of(stage.axes), value};
    return own;
  };
  Block border = part(negated(inside), parts[2]);
  border.name += "_border";
  Stmt nest = border;
  const std::vector<const For*> loops = site.loops();
  for (size_t i = loops.size(); i-- > target.loops().size();) nest = with_body(*loops[i], nest);
  nest = step.adopt(fresh_copy(nest));
  return step.commit_block(
      insert_before(replace(step.body(), site.stmt, part(inside, parts[1])), target.stmt, nest), nest);
}

}  // namespace kiln
