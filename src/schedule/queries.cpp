// Making a schedule, and asking it questions.
#include "compute/loop_nests.h"
#include "compute/pattern.h"
#include "ir/interpreter.h"
#include "ir/intrinsic.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/reduction.h"
#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

std::vector<BlockRef> refs_of(const std::vector<Site>& blocks) {
  return map(blocks, [](const Site& site) { return ref_of(site.block()); });
}

/// Runs take inputs and give outputs by name.
Function with_distinct_parameters(Function function) {
  const std::vector<std::string> names = map(function.parameters(), &Buffer::name);
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) {
      fail("two inputs or outputs are named '{}'; give each a name of its own", name);
    }
  }
  const std::vector<std::string> dims = map(dims_of(function), name_of);
  for (const std::string& name : dims) {
    if (std::ranges::count(dims, name) > 1) {
      fail("two different dimensions are named '{}'; call dim once, and use its result twice", name);
    }
  }
  return function;
}

template <typename Kind>
const Kind& find_named(const Stmt& body, std::string_view name, std::string_view what, const auto& name_of) {
  const std::vector<const Kind*> all = find_all<Kind>(body);
  const auto found = std::ranges::find(all, name, name_of);
  if (found != all.end()) return **found;
  fail<ScheduleError>("there is no {} '{}'\n  hint: the {}s are {}", what, name, what,
                      fmt::join(map(all, name_of), ", "));
}

}  // namespace

Schedule::Schedule(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs, std::string name)
    : Schedule(ScheduleState(with_distinct_parameters(to_function(std::move(name), inputs, outputs)))) {}

Schedule::Schedule(ScheduleState state) : state_(std::make_shared<const ScheduleState>(std::move(state))) {}

BlockRef Schedule::get_block(std::string_view name) const {
  return ref_of(find_named<Block>(state_->body(), name, "block", &Block::name));
}

LoopRef Schedule::get_loop(std::string_view name) const {
  return ref_of(
      find_named<For>(state_->body(), name, "loop", [](const For* loop) { return name_of(loop->var); }));
}

std::vector<BlockRef> Schedule::get_blocks() const { return refs_of(blocks_in(state_->body())); }

std::vector<LoopRef> Schedule::get_loops(BlockRef block) const {
  return map(state_->find(block).loops(), [](const For* loop) { return ref_of(*loop); });
}

std::vector<BlockRef> Schedule::get_child_blocks(LoopRef loop) const {
  return refs_of(blocks_in(state_->find(loop).stmt));
}

std::vector<BlockRef> Schedule::get_child_blocks(BlockRef block) const {
  const Site site = state_->find(block);
  return refs_of(blocks_in(sequence({site.block().init, site.block().body})));
}

std::vector<BlockRef> Schedule::get_producers(BlockRef block) const {
  return refs_of(state_->producers_of(state_->find(block).block()));
}

std::vector<BlockRef> Schedule::get_consumers(BlockRef block) const {
  return refs_of(state_->consumers_of(state_->find(block).block()));
}

std::vector<BlockRef> Schedule::get_output_blocks() const {
  return refs_of(filter(blocks_in(state_->body()), [&](const Site& site) {
    return std::ranges::any_of(writes_of(site.block()),
                               [&](const Buffer& buffer) { return state_->is_output(buffer); });
  }));
}

BlockInfo Schedule::describe(BlockRef block) const {
  const Site site = state_->find(block);
  const Block& own = site.block();
  const std::optional<Stage> stage = as_stage(own);
  const Pattern otherwise = own.body.as<Store>() != nullptr ? Pattern::Map : Pattern::Opaque;
  BlockInfo info{.name = own.name,
                 .pattern = stage ? pattern_of(*stage) : otherwise,
                 .reads = reads_of(own),
                 .writes = writes_of(own)};
  if (const auto* step = own.body.as<Reduce>()) info.reducer = step->reducer->name();
  for (const Iterator& iterator : own.iterators) {
    (iterator.is_reduction ? info.reduction_extents : info.spatial_extents).push_back(iterator.extent);
  }
  return info;
}

LoopInfo Schedule::describe(LoopRef loop) const {
  const Site site = state_->find(loop);
  const For& own = site.loop();
  const auto reduces = [&](const Site& inner) { return drives_reduction(inner.block(), own.var); };
  return {name_of(own.var), own.count, std::ranges::any_of(blocks_in(own.body), reduces)};
}

std::string Schedule::trace() const {
  std::string text;
  for (const std::string& step : state_->trace()) text += step + "\n";
  return text;
}

std::string Schedule::to_string() const { return kiln::to_string(state_->function()); }

std::vector<Array> Schedule::interpret(const std::vector<Array>& inputs) const {
  return kiln::interpret(state_->function(), inputs, Checks::Strict);
}

void register_intrinsic(const std::string& name, std::string_view description,
                        std::string_view implementation) {
  add_intrinsic(name, parse_function(description, "description"),
                parse_function(implementation, "implementation"));
}

}  // namespace kiln
