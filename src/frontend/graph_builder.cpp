// The public builder checks what a user gives it, and keeps it. Each compile then drafts a graph from that,
// as the ONNX importer does from its nodes.

#include <algorithm>

#include "compute/loop_nests.h"
#include "frontend/source.h"
#include "graph/draft/draft.h"
#include "kiln/graph.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {

class GraphBuilder::State final : public Source {
 public:
  void add_input(const Tensor& input) {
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

  void add_constant(const Tensor& constant, const Array& data) {
    constants_.emplace_back(constant, data);
    known_.insert(constant);
  }

  /// With no `origin`, each stage is its own.
  void add_work(const Tensor& result, const std::optional<std::string>& origin) {
    if (!result.defined()) fail("the tensor is empty: it is no input, constant or definition");
    if (result->definition == nullptr && !known_.contains(result)) reject_stranger(result.name(), result);
    std::vector<Stage> stages = collect_stages({result}, known_);
    BufferSet added;
    for (Stage& stage : stages) {
      for (const Buffer& input : stage.inputs()) {
        if (!known_.contains(input) && !added.contains(input)) reject_stranger(stage.output().name(), input);
      }
      check_bounds(stage);
      stage.origins = {origin.value_or(stage.output().name())};
      added.insert(stage.outputs.begin(), stage.outputs.end());
    }
    known_.merge(added);
    append(stages_, stages);
  }

  void add_output(const std::string& name, const Tensor& result) {
    if (contains(map(outputs_, &Port::name), name)) fail("two outputs are named '{}'", name);
    add_work(result, std::nullopt);
    outputs_.push_back({name, without_definition(result)});
  }

  Graph to_graph(const CompileOptions& options, const std::vector<std::string>& /*outputs*/) const override {
    reject_input_options(options, "a built graph");
    if (outputs_.empty()) fail("the graph has no outputs");
    GraphDraft draft;
    for (const Tensor& input : inputs_) draft.input(input);
    for (const auto& [constant, data] : constants_) draft.constant(constant, data);
    for (const Stage& stage : stages_) draft.add_stage(stage);
    for (const Port& output : outputs_) draft.output(clone(output.buffer, output.name), output.buffer);
    return std::move(draft).finish();
  }

 private:
  [[noreturn]] static void reject_stranger(const std::string& reader, const Tensor& placeholder) {
    fail(
        "'{}' needs '{}', which is not an input or a constant of this graph\n"
        "  hint: make it with the builder's input or constant",
        reader, placeholder.name());
  }

  std::vector<Tensor> inputs_;
  std::vector<Expr> dims_;
  std::vector<std::pair<Tensor, Array>> constants_;
  std::vector<Stage> stages_;
  std::vector<Port> outputs_;
  BufferSet known_;
};

GraphBuilder::GraphBuilder() : state_(std::make_shared<State>()) {}

/// Copies of the builder, and compiles under way, keep the state that they have.
GraphBuilder::State& GraphBuilder::edit() {
  if (state_.use_count() > 1) state_ = std::make_shared<State>(*state_);
  return *state_;
}

Tensor GraphBuilder::input(const std::string& name, const Shape& shape, DType dtype) {
  Tensor input = placeholder(shape, dtype, name);
  edit().add_input(input);
  return input;
}

Tensor GraphBuilder::constant(const std::string& name, const Array& data) {
  if (data.cuda_device()) fail("the constant '{}' must be in host memory", name);
  if (data.data() == nullptr && !contains(data.shape(), 0)) fail("the constant '{}' has no data", name);
  Tensor constant = placeholder(to_shape(data.shape()), data.dtype(), name);
  edit().add_constant(constant, data);
  return constant;
}

Tensor GraphBuilder::node(const std::string& name, const Tensor& result) {
  edit().add_work(result, name);
  return result;
}

void GraphBuilder::output(const std::string& name, const Tensor& result) { edit().add_output(name, result); }

SourcePtr GraphBuilder::source() const { return state_; }

}  // namespace kiln
