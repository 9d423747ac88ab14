#include "frontend/built_graph.h"

#include <algorithm>

#include "arith/simplify.h"
#include "compute/loop_nests.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

[[noreturn]] void reject_foreign_tensor(const std::string& reader, const Tensor& placeholder) {
  fail(
      "'{}' needs '{}', which is not an input or a constant of this graph\n"
      "  hint: make it with the builder's input or constant",
      reader, placeholder.name());
}

}  // namespace

void BuiltGraph::add_input(const Tensor& input) {
  if (contains(map(inputs_, &Tensor::name), input.name())) fail("two inputs are named '{}'", input.name());
  std::vector<Expr> dims = dims_;
  for (const Expr& extent : filter(input.shape(), is_dim)) {
    if (uses(dims, extent)) continue;
    if (contains(map(dims, name_of), name_of(extent))) {
      fail("two different dimensions are named '{}'; call dim once, and use its result twice",
           name_of(extent));
    }
    dims.push_back(extent);
  }
  dims_ = std::move(dims);
  inputs_.push_back(input);
  known_.insert(input);
}

void BuiltGraph::add_state(const Tensor& input, const Array& first_value) {
  add_input(input);
  const bool is_zeros =
      std::ranges::all_of(bytes_of(first_value), [](std::byte byte) { return byte == std::byte{0}; });
  states_[input.name()].first_value = is_zeros ? std::nullopt : std::optional(first_value);
}

void BuiltGraph::add_update(const Tensor& state, const Tensor& next) {
  if (!contains(inputs_, state) || !states_.contains(state.name()))
    fail("only a state of this graph can be updated");
  std::string& output = states_.at(state.name()).output;
  if (!output.empty()) fail("state '{}' has its next value already", state.name());
  add_output(state.name() + "_next", next);
  output = outputs_.back().name;
}

void BuiltGraph::add_work(const Tensor& result, const std::optional<std::string>& origin) {
  if (!result.defined()) fail("the tensor is empty: it is no input, constant or definition");
  if (result->definition == nullptr && !known_.contains(result)) reject_foreign_tensor(result.name(), result);
  std::vector<Stage> stages = collect_stages({result}, known_);
  BufferSet added;
  for (Stage& stage : stages) {
    for (const Buffer& input : stage.inputs()) {
      if (!known_.contains(input) && !added.contains(input))
        reject_foreign_tensor(stage.output().name(), input);
      if (value_names_.contains(input)) values_read_.push_back(value_names_.at(input));
    }
    // Only Kiln's own operators write procedures, and their bounds are beyond the prover.
    if (stage.is_definition() && !(trusts_sizes_ && stage.is_symbolic())) check_bounds(stage);
    stage.origins = {origin.value_or(stage.output().name())};
    added.insert(stage.outputs.begin(), stage.outputs.end());
  }
  known_.merge(added);
  add_step([stages = std::move(stages)](GraphDraft& draft, const CompileOptions&) {
    for (const Stage& stage : stages) draft.add_stage(stage);
  });
}

void BuiltGraph::add_node(const std::string& name, const std::vector<Tensor>& results) {
  for (const Tensor& result : results) add_work(result, name);
  NodeOutline& node = nodes_.emplace_back(name, "node", std::exchange(values_read_, {}));
  for (const Tensor& result : results) {
    const std::string value = fmt::format("{}:{}", name, node.outputs.size());
    if (value_names_.contains(result) || !values_.emplace(value, without_definition(result)).second) continue;
    value_names_.emplace(values_.at(value), value);
    node.outputs.push_back(value);
    node.op_type = result.name();
  }
}

void BuiltGraph::add_step(Step step, const Tensor& result) {
  steps_.push_back(std::move(step));
  if (result.defined()) known_.insert(result);
}

void BuiltGraph::add_output(const std::string& name, const Tensor& result) {
  if (contains(map(outputs_, &Port::name), name)) fail("two outputs are named '{}'", name);
  add_work(result, std::nullopt);
  outputs_.push_back({name, without_definition(result)});
}

Graph BuiltGraph::to_graph(const CompileOptions& options, const std::vector<std::string>& outputs) const {
  reject_input_options(options, "a built graph");
  if (outputs_.empty()) fail("the graph has no outputs");
  GraphDraft draft;
  for (const Tensor& input : inputs_) draft.input(input);
  for (const Step& step : steps_) step(draft, options);

  const auto is_wanted = [&](const Port& output) {
    const auto updates = [&](const auto& state) { return state.second.output == output.name; };
    return outputs.empty() || contains(outputs, output.name) || std::ranges::any_of(states_, updates);
  };
  std::vector<Port> ports = filter(outputs_, is_wanted);
  for (const std::string& name : outputs) {
    if (!contains(map(outputs_, &Port::name), name)) ports.push_back({name, values_.at(name)});
  }
  for (const Port& port : ports) draft.output(clone(port.buffer, port.name), port.buffer);

  Graph graph = std::move(draft).finish();
  for (const auto& [name, state] : states_) {
    if (state.output.empty()) fail("state '{}' has no next value\n  hint: give it one with update", name);
  }
  graph.declared_states = states_;
  return graph;
}

Outline BuiltGraph::outline() const {
  Outline outline{.nodes = nodes_};
  for (const Tensor& input : inputs_) {
    if (!states_.contains(input.name())) outline.inputs.push_back({input.name(), input.dtype()});
  }
  for (const Port& output : outputs_) outline.outputs.push_back({output.name, output.buffer.dtype()});
  for (const auto& [name, state] : states_)
    std::erase_if(outline.outputs, [&](const DeclaredPort& port) { return port.name == state.output; });
  return outline;
}

}  // namespace kiln
