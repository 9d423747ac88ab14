// Primitives that bring a sum of products into the shape that tiles and intrinsics want.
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
  copy.value() = if_then_else(inside, from(vars_of(copy.axes)), int_constant(to.dtype(), 0));
  return step.adopt(to_loop_nest(copy));
}

void require_plain_nest(const Step& step, const Site& site) {
  const std::vector<const For*> loops = site.loops();
  const auto is_serial = [](const For* loop) { return loop->kind == LoopKind::Serial; };
  if (blocks_in(site.root()).size() > 1 || !find_all<Evaluate>(site.root()).empty() ||
      !is_true(site.block().predicate) || !equal(site.block().bindings, map(loops, &For::var)) ||
      !std::ranges::all_of(loops, is_serial)) {
    step.refuse("its loops have already been scheduled", "take this step first");
  }
}

/// Some iterators of a block, as one.
struct IteratorGroup {
  std::vector<Axis> members;
  bool is_reduction = false;
  Axis whole;

  bool moves(const Expr& value) const { return uses_any(value, vars_of(members)); }
};

std::vector<IteratorGroup> gather_groups(const Step& step, const Block& block,
                                         const std::vector<int64_t>& numbers) {
  if (numbers.size() != block.iterators.size()) {
    step.refuse(fmt::format("it takes a number for each of its {} iterators", block.iterators.size()),
                "give one number to the iterators that are to be fused");
  }
  std::map<int64_t, IteratorGroup> groups;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const Iterator& iterator = block.iterators[i];
    IteratorGroup& group = groups[numbers[i]];
    if (!group.members.empty() && group.is_reduction != iterator.is_reduction) {
      step.refuse(fmt::format("group {} has both spatial and reduction iterators", numbers[i]),
                  "give them different numbers");
    }
    group.members.push_back({iterator.var, iterator.extent});
    group.is_reduction = iterator.is_reduction;
    group.whole = {make_var(loop_name_of(iterator)), simplify(element_count(extents_of(group.members)))};
  }
  return map(groups, [](const auto& entry) { return entry.second; });
}

/// A table of the operand over the groups that it depends on.
Stage tabulated(Step& step, const Operand& operand, const std::vector<IteratorGroup>& groups) {
  const Expr& value = operand.narrow_value();
  Stage copy;
  Substitution members;
  Expr is_needed = true;
  for (const IteratorGroup& group : groups) {
    if (group.moves(value)) {
      copy.axes.push_back(group.whole);
      members.merge(pair_up(vars_of(group.members), delinearize(group.whole.var, extents_of(group.members))));
    } else {
      // An empty block reads nothing, so its reads need not be in bounds.
      is_needed = is_needed & simplify(group.whole.extent > 0);
    }
  }
  copy.outputs = {
      step.new_buffer(operand.buffer().name() + "_grouped", value.dtype(), extents_of(copy.axes))};
  copy.value() = if_then_else(is_needed, substitute(value, members), int_constant(value.dtype(), 0));
  return copy;
}

}  // namespace

// Legal for any sum of products: each element of the result takes the same steps as before.
void Schedule::group_einsum(BlockRef block, const std::vector<int64_t>& groups) {
  Step step(state_, "group_einsum", "group the iterators of");
  const Site site = step.take(block);
  step.take_text(fmt::format("[{}]", fmt::join(groups, ", ")));
  const Stage stage = step.require_definition(site);
  require_plain_nest(step, site);
  auto contraction = match_contraction(stage);
  if (!contraction) {
    step.refuse("it is not a sum of products of two tensors", "use fuse on its loops instead");
  }
  const std::vector<IteratorGroup> all = gather_groups(step, site.block(), groups);

  // The operands follow the order of the groups too, so that one intrinsic matches either way round.
  const auto is_owned = [&](const IteratorGroup& group) {
    return group.moves(contraction->left.value) != group.moves(contraction->right.value);
  };
  const auto owned = std::ranges::find_if(all, is_owned);
  if (owned != all.end() && owned->moves(contraction->right.value)) contraction = contraction->swapped();

  std::vector<Stmt> nests;
  const auto read_from_copy = [&](const Operand& operand) {
    const Stage copy = tabulated(step, operand, all);
    nests.push_back(step.adopt(to_loop_nest(copy)));
    return cast(operand.value.dtype(), copy.output()(vars_of(copy.axes)));
  };
  const Expr left = read_from_copy(contraction->left);
  const Expr right = read_from_copy(contraction->right);

  Stage product{.body = Stage::Reduction{{}, {left * right}, stage.reduction().reducer}};
  Stage result = copy_stage(stage.output(), stage.output().name());
  Indices element;
  for (const IteratorGroup& group : all) {
    (group.is_reduction ? product.reduction().axes : product.axes).push_back(group.whole);
    if (!group.is_reduction) element.push_back(linearize(vars_of(group.members), extents_of(group.members)));
  }
  product.outputs = {
      step.new_buffer(stage.output().name() + "_grouped", stage.output().dtype(), extents_of(product.axes))};
  result.outputs = stage.outputs;
  result.value() = product.output()(substitute(element, pair_up(vars_of(stage.axes), vars_of(result.axes))));

  nests.push_back(with_identity_of(step.adopt(to_loop_nest(product)), site.block()));
  nests.push_back(step.adopt(to_loop_nest(result)));
  step.commit(replace(step.body(), site.root(), sequence(nests)));
}

// Legal if a padded reduction step multiplies zero by zero: zero by infinity would not vanish.
void Schedule::pad_einsum(BlockRef block, const std::vector<int64_t>& multiples) {
  Step step(state_, "pad_einsum", "pad");
  const Site site = step.take(block);
  step.take_text(fmt::format("[{}]", fmt::join(multiples, ", ")));
  const Stage stage = step.require_definition(site);
  Block padded = site.block();
  const std::vector<const For*> loops = site.loops();
  require_plain_nest(step, site);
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
  const auto contraction = match_contraction(stage);
  const auto factors = contraction
                           ? std::vector{contraction->left.narrow_value(), contraction->right.narrow_value()}
                           : std::vector<Expr>();
  if (!contraction || !std::ranges::all_of(factors, is_plain_load)) {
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
    return cast(stage.output().dtype(), buffer(factor->operands));
  });
  const Buffer result = padded_like(stage.output(), vars_of(stage.axes));
  padded.init = replace_buffer(padded.init, stage.output(), result);
  padded.body = Reduce{stage.reduction().reducer, {result}, vars_of(stage.axes), {loads[0] * loads[1]}};
  nests.push_back(loop_nest(new_loops, padded));
  if (result != stage.output()) nests.push_back(resizing_nest(step, result, stage.output()));
  step.commit(replace(step.body(), site.root(), sequence(nests)));
}

}  // namespace kiln
