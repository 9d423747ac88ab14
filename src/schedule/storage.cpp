// Primitives that change how a buffer is stored.
#include "arith/access.h"
#include "arith/inverse.h"
#include "arith/simplify.h"
#include "ir/printer.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

void edit_buffers(Step& step, const Site& block, FunctionRef<void(TensorNode&)> edit) {
  Stmt body = step.body();
  for (const Buffer& buffer : writes_of(block.block())) {
    step.require_temporary(buffer);
    body = replace_buffer(body, buffer, edited(buffer, edit));
  }
  step.commit(body);
}

void set_buffering(Step step, BlockRef block, Buffering buffering,
                   std::optional<int64_t> stages = std::nullopt) {
  const Site site = step.take(block);
  if (stages) step.take_text(fmt::to_string(*stages));
  if (stages && (stages < 2 || stages > kMostStages)) {
    step.refuse(fmt::format("no pipeline has {} stages", *stages), fmt::format("give 2 to {}", kMostStages));
  }
  const Stage stage = step.require_definition(site);
  if (stage.outputs.size() > 1 || stage.output()->buffering != Buffering::Single) {
    step.refuse("it writes a tuple, or a buffer that is already double, pipelined or rolling",
                "take this step once, on a block with one result");
  }
  edit_buffers(step, site, [&](TensorNode& node) {
    node.buffering = buffering;
    node.stages = static_cast<int>(stages.value_or(2));
  });
}

/// The least shape that holds every index of the map.
Shape shape_for(const Step& step, const Indices& mapped, const std::vector<Axis>& axes) {
  Analyzer analyzer(axes);
  const auto sweeps = map(axes, [](const Axis& axis) { return Sweep{axis.var, 0, axis.extent}; });
  return map(mapped, [&](const Expr& index) {
    const auto is_own = [&](const Expr& var) { return uses(vars_of(axes), var); };
    const bool is_plain = is_index(index) && std::ranges::all_of(variables_of(index), is_own);
    const auto bounds =
        is_plain && analyzer.can_prove(index >= 0) ? bounds_of(index, sweeps, analyzer) : std::nullopt;
    if (!bounds) {
      step.refuse(
          fmt::format("the index {} is not a non-negative function of the old indices", to_string(index)),
          "build the map from the indices and constants, with +, *, // and %");
    }
    return simplify(max((bounds->max + 1).expr(), 0));
  });
}

/// Writes `value` to the elements of `buffer` that no element of the old layout maps to.
Stmt padding_nest(const Buffer& buffer, double value, const std::vector<Axis>& old_axes,
                  const Indices& mapped) {
  std::vector<Axis> loops;
  Block block{.id = next_id(), .name = buffer.name() + "_pad"};
  for (const Expr& extent : buffer.shape()) {
    const std::string name = fmt::format("p{}", loops.size());
    block.iterators.push_back({make_var("v" + name), extent});
    loops.push_back({make_var(name), extent});
  }
  block.bindings = vars_of(loops);
  Analyzer over_old(old_axes);
  const Substitution source = solve(mapped, block.bindings, vars_of(old_axes), over_old);
  Expr is_used = true;
  for (const auto& [var, extent] : old_axes) is_used = is_used & (var >= 0) & (var < extent);
  for (size_t i = 0; i < mapped.size(); ++i) is_used = is_used & (mapped[i] == block.bindings[i]);
  block.predicate = Analyzer(loops).simplify(~substitute(is_used, source));
  block.body = Store{buffer, map(block.iterators, &Iterator::var), constant(buffer.dtype(), value)};
  return loop_nest(loops, block);
}

}  // namespace

void Schedule::set_scope(BlockRef block, Scope scope) {
  Step step(state_, "set_scope", "set the scope of");
  const Site site = step.take(block);
  step.take_text(std::string(kiln::to_string(scope)));
  edit_buffers(step, site, [&](TensorNode& node) { node.scope = scope; });
}

void Schedule::storage_align(BlockRef block, int axis, int64_t factor, int64_t offset) {
  Step step(state_, "storage_align", "align the storage of");
  const Site site = step.take(block);
  step.take_text(fmt::format("{}, {}, {}", axis, factor, offset));
  const auto rank = static_cast<int>(writes_of(site.block())[0].rank());
  if (axis < 0) axis += rank;
  if (axis < 0 || axis >= rank - 1) {
    step.refuse("only an axis before the last has a stride to align", "choose one of the outer axes");
  }
  if (offset < 0 || offset >= factor || factor > (1 << 20)) {
    step.refuse(fmt::format("no stride is {} modulo {}", offset, factor),
                "give a modest factor, and an offset below it");
  }
  edit_buffers(step, site, [&](TensorNode& node) {
    std::erase_if(node.alignments,
                  [&](const StrideAlignment& old) { return std::cmp_equal(old.axis, axis); });
    node.alignments.push_back({static_cast<size_t>(axis), factor, offset});
  });
}

void Schedule::double_buffer(BlockRef block) {
  set_buffering({state_, "double_buffer", "double the buffer of"}, block, Buffering::Pipelined);
}
void Schedule::pipeline(BlockRef block, int64_t stages) {
  set_buffering({state_, "pipeline", "pipeline"}, block, Buffering::Pipelined, stages);
}
void Schedule::rolling_buffer(BlockRef block) {
  set_buffering({state_, "rolling_buffer", "roll the buffer of"}, block, Buffering::Rolling);
}

// Legal if the map is injective.
void Schedule::transform_layout(BlockRef block, const IndexMap& index_map, std::optional<double> pad_value) {
  Step step(state_, "transform_layout", "transform the layout of");
  const Site site = step.take(block);
  const std::vector<Buffer> written = writes_of(site.block());
  const Buffer& old = written[0];
  step.require_temporary(old);
  const auto is_tiled = [&](const Evaluate* use) {
    return use->value->op == Op::Call && !accesses_of(*use, old).empty();
  };
  const auto writes_tuple = [](const Site& writer) { return writes_of(writer.block()).size() > 1; };
  if (std::ranges::any_of(step.state().writers_of(old), writes_tuple) ||
      std::ranges::any_of(find_all<Evaluate>(step.body()), is_tiled)) {
    step.refuse(fmt::format("'{}' is a part of a tuple, or is passed to an intrinsic", old.name()),
                "transform a cache of it instead");
  }

  std::vector<Axis> axes;
  for (const Expr& extent : old.shape()) axes.push_back({make_var(fmt::format("i{}", axes.size())), extent});
  const Indices mapped = index_map(vars_of(axes));
  const Shape shape = shape_for(step, mapped, axes);
  step.take_text(fmt::format("{} -> {}", kiln::to_string(vars_of(axes)), kiln::to_string(mapped)));
  if (pad_value) step.take_text(kiln::to_string(constant(DType::F64, *pad_value)));
  Analyzer analyzer(axes);
  if (solve(mapped, mapped, vars_of(axes), analyzer).size() < axes.size()) {
    step.refuse("the map may send two elements to one place",
                "use each index once, or as both i // c and i % c");
  }

  const Buffer laid_out = edited(old, [&](TensorNode& node) {
    node.shape = shape;
    node.alignments.clear();
  });
  Stmt body = replace_buffer(step.body(), old, laid_out, [&](const Indices& at) {
    return substitute(mapped, pair_up(vars_of(axes), at));
  });
  if (!can_prove_equal(element_count(shape), element_count(old.shape()))) {
    if (pad_value) {
      body = insert_before(body, step.state().writers_of(old)[0].root(),
                           step.adopt(padding_nest(laid_out, *pad_value, axes, mapped)));
    } else {
      step.note_holes(old);
    }
  }
  step.commit(body);
}

}  // namespace kiln
