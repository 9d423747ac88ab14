// Primitives that put a copy between a block and a buffer.
#include "arith/access.h"
#include "compute/contraction.h"
#include "compute/dot.h"
#include "compute/loop_nests.h"
#include "schedule/step.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

void require_dense(const Step& step, const Buffer& buffer) {
  if (!step.state().has_holes(buffer)) return;
  step.refuse(fmt::format("the layout of '{}' has elements that nothing writes", buffer.name()),
              "give transform_layout a pad value");
}

void require_read(const Step& step, const Site& block, const Buffer& buffer) {
  step.require_outermost(block);
  if (contains(reads_of(block.block()), buffer)) return;
  step.refuse(fmt::format("it does not read '{}'", buffer.name()), "describe(block) lists what it reads");
}

/// The copy goes before the block's whole nest, so its source must be finished by then.
void require_finished_before(const Step& step, const Site& block, const Buffer& source) {
  if (!contains(buffers_written(block.root()), source)) return;
  step.refuse(fmt::format("'{}' is computed inside its loops", source.name()),
              "add the copy before placing the producer");
}

Stmt copy_nest(Step& step, const Buffer& from, const Buffer& to) {
  Stage copy = copy_stage(from, to.name());
  copy.outputs = {to};
  return step.adopt(to_loop_nest(copy));
}

Buffer new_cache(Step& step, const Buffer& buffer, Scope scope) {
  return step.new_buffer(fmt::format("{}_{}", buffer.name(), to_string(scope)), buffer.dtype(),
                         buffer.shape(), scope);
}

/// The iterators that `value` uses, each as the depth of the innermost loop that drives it and its position.
std::vector<std::pair<ptrdiff_t, size_t>> iterators_by_depth(const Site& site, const Expr& value) {
  const Block& block = site.block();
  const std::vector<const For*> loops = site.loops();
  std::vector<std::pair<ptrdiff_t, size_t>> depths;
  for (size_t i = 0; i < block.iterators.size(); ++i) {
    const auto drives = [&](const For* loop) { return uses(block.bindings[i], loop->var); };
    if (uses(value, block.iterators[i].var)) {
      depths.emplace_back(loops.rend() - std::find_if(loops.rbegin(), loops.rend(), drives), i);
    }
  }
  std::ranges::sort(depths);
  return depths;
}

struct Table {
  Stmt nest;
  /// The element that stands for the value in the block.
  Element element;
};

/// A copy of a value of the block, with an axis for each iterator that the value uses.
Table tabulate_in_loop_order(Step& step, const Site& site, const Expr& value, const std::string& name) {
  const auto is_guarded = [](const Access& read) { return !read.conditions.empty(); };
  for (const Expr& load : loads_of(value)) {
    if (std::ranges::any_of(accesses_of(site.block().body, load->buffer()), is_guarded)) {
      step.refuse(fmt::format("it reads '{}' under a condition", load->buffer().name()),
                  "take this step before inlining the padding");
    }
    require_finished_before(step, site, load->buffer());
  }

  const std::vector<Iterator> iterators = map(iterators_by_depth(site, value), [&](const auto& entry) {
    return site.block().iterators[entry.second];
  });
  const Indices indices = map(iterators, &Iterator::var);
  Stage copy{.outputs = {step.new_buffer(name, value.dtype(), map(iterators, &Iterator::extent))}};
  for (const Iterator& iterator : iterators) {
    copy.axes.push_back({make_var(loop_name_of(iterator)), iterator.extent});
  }
  copy.value() = substitute(value, pair_up(indices, vars_of(copy.axes)));

  // The block may be empty along an iterator that the copy lacks, and then its reads prove nothing.
  Analyzer analyzer(copy.axes);
  for (const Expr& load : copy.loads()) {
    for (size_t i = 0; i < load->operands.size(); ++i) {
      const Expr& index = load->operands[i];
      if (is_index(index) && !analyzer.can_prove((index >= 0) & (index < load->buffer().shape()[i]))) {
        step.refuse(fmt::format("the copy might read '{}' out of bounds", load->buffer().name()),
                    "use cache_read instead");
      }
    }
  }
  return {step.adopt(to_loop_nest(copy)), {copy.output(), indices}};
}

/// Puts `reader` in the block's place, and the copy that it reads before its whole nest. Returns the copy.
BlockRef commit_copy(Step& step, const Site& block, const Stmt& reader, const Stmt& copy) {
  return step.commit_block(insert_before(replace(step.body(), block.stmt, reader), block.root(), copy), copy);
}

}  // namespace

BlockRef Schedule::cache_read(BlockRef block, const Tensor& tensor, Scope scope) {
  Step step(state_, "cache_read", "cache a read of");
  const Site site = step.take(block);
  const Buffer source = step.take(tensor);
  step.take_text(std::string(kiln::to_string(scope)));
  require_read(step, site, source);
  require_finished_before(step, site, source);
  require_dense(step, source);

  const Buffer cache = new_cache(step, source, scope);
  const Stmt copy = copy_nest(step, source, cache);
  return commit_copy(step, site, replace_buffer(site.stmt, source, cache), copy);
}

BlockRef Schedule::cache_write(BlockRef block, Scope scope) {
  Step step(state_, "cache_write", "cache the writes of");
  const Site site = step.take(block);
  step.take_text(std::string(kiln::to_string(scope)));
  step.require_outermost(site);

  Stmt body = step.body();
  std::vector<Stmt> copies;
  const std::vector<Buffer> outputs = writes_of(site.block());
  const Stmt last_nest = step.state().writers_of(outputs[0]).back().root();
  // The unread parts of a tuple need no copy, but there is always one to return.
  const auto is_used = [&](const Buffer& output) {
    return step.state().is_output(output) || !step.state().readers_of(output).empty();
  };
  const bool is_dead = std::ranges::none_of(outputs, is_used);
  for (const Buffer& output : outputs) {
    require_dense(step, output);
    for (const Site& reader : step.state().readers_of(output)) {
      if (!reader.root().identical(last_nest)) continue;
      step.refuse(fmt::format("it shares loops with its consumer, {}", reader.description()),
                  "add the copy before placing blocks");
    }
    const Buffer cache = new_cache(step, output, scope);
    for (const Site& writer : step.state().writers_of(output)) {
      body = edit_at(body, writer.block().id,
                     [&](const Stmt& old) { return replace_buffer(old, output, cache); });
    }
    if (is_used(output) || is_dead) copies.push_back(copy_nest(step, cache, output));
  }
  return step.commit_block(insert_after(body, last_nest, sequence(copies)), copies[0]);
}

BlockRef Schedule::reindex(BlockRef block, const Tensor& tensor) {
  Step step(state_, "reindex", "reindex a read of");
  const Site site = step.take(block);
  const Buffer source = step.take(tensor);
  require_read(step, site, source);
  const Stage stage = step.require_definition(site);
  const std::vector<Expr> loads =
      filter(stage.loads(), [&](const Expr& load) { return load->buffer() == source; });
  // Of several reads, the one that moves fastest has most to gain.
  const Expr old_load = std::ranges::max(loads, {}, [&](const Expr& load) {
    auto depths = iterators_by_depth(site, load);
    std::ranges::reverse(depths);
    return depths;
  });
  const auto [nest, element_of_copy] =
      tabulate_in_loop_order(step, site, old_load, source.name() + "_reindex");
  const Stmt reader = map_elements(site.stmt, [&](const Element& element) {
    return element.buffer == source && equal(element.indices, old_load->operands) ? element_of_copy : element;
  });
  return commit_copy(step, site, reader, nest);
}

BlockRef Schedule::decode_operand(BlockRef block, const Tensor& tensor) {
  Step step(state_, "decode_operand", "decode an operand of");
  const Site site = step.take(block);
  const Buffer source = step.take(tensor);
  const Stage stage = step.require_definition(site);
  auto contraction = match_contraction(stage);
  if (contraction && contraction->right.buffer() != source) contraction = contraction->swapped();
  if (!contraction || contraction->right.buffer() != source) {
    step.refuse(fmt::format("it is not a sum of products with '{}' as an operand", source.name()),
                "name the largest tensor of a factor, or use reindex");
  }

  // A dot instruction takes its factors narrow.
  const Operand& operand = contraction->right;
  const Expr& stored = dot_group(*contraction) ? operand.narrow_value() : operand.value;
  const auto [nest, element] = tabulate_in_loop_order(step, site, stored, source.name() + "_decoded");
  Reduce sum = *site.block().body.as<Reduce>();
  sum.values = {contraction->left.value * cast(operand.value.dtype(), element.buffer(element.indices))};
  Block reader = site.block();
  reader.body = sum;
  return commit_copy(step, site, reader, nest);
}

}  // namespace kiln
