#include "graph/interpret.h"

#include "arith/simplify.h"
#include "compute/loop_nests.h"
#include "graph/control.h"
#include "ir/interpreter.h"
#include "lower/passes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

class GraphInterpreter {
 public:
  std::vector<Array> run(const Graph& graph, const std::vector<Array>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Buffer& buffer = graph.inputs[i].buffer;
      values_.emplace(buffer, inputs[i]);
      for (size_t axis = 0; axis < std::min(buffer.rank(), inputs[i].shape().size()); ++axis) {
        if (is_dim(buffer.shape()[axis])) dims_.emplace(buffer.shape()[axis], inputs[i].shape()[axis]);
      }
    }
    execute(graph);
    return map(graph.outputs, [&](const Port& output) { return result(output); });
  }

 private:
  /// A dimension of a branch that has not run is 0, and no result depends on it.
  int64_t value_of(const Expr& dim) { return dims_.try_emplace(dim, 0).first->second; }

  Expr evaluate(const Expr& size) {
    const auto fix = [&](const Expr& node) {
      return is_dim(node) ? int_constant(DType::I64, value_of(node)) : node;
    };
    return simplify(rewrite(size, fix));
  }

  bool holds(const Expr& condition) { return evaluate(condition).as_int().value() != 0; }

  Array result(const Port& output) {
    const Array& array = values_.at(output.buffer);
    if (!output.rank.defined()) return array;
    std::vector<int64_t> shape = array.shape();
    shape.resize(evaluate(output.rank).as_int().value());
    return Array::view(array.dtype(), shape, array.data(), std::make_shared<Array>(array));
  }

  void execute(const std::vector<HostStep>& steps) {
    for (const HostStep& step : steps) std::visit([&](const auto& kind) { execute(kind); }, step.kind());
  }

  void execute(const Requirement& requirement) {
    if (holds(requirement.condition)) return;
    fail("{}", requirement.message.text([&](const Expr& size) { return evaluate(size); }));
  }

  void execute(const SizeRead& read) { dims_[read.dim] = values_.at(read.source).values<int64_t>()[0]; }

  /// The interpreter takes a graph as its front end wrote it, before `keep_state` has added updates.
  static void execute(const StateUpdate& /*update*/) { KILN_UNREACHABLE(); }

  void execute(const Branch& branch) {
    if (holds(branch.condition)) execute(branch.body);
  }

  void execute(const Repeat& loop) {
    for (dims_[loop.counter] = 0; holds(loop.condition); ++dims_[loop.counter]) execute(loop.body);
  }

  void execute(const Graph& graph) {
    for (const Requirement& requirement : graph.requirements) execute(requirement);
    values_.insert(graph.constants.begin(), graph.constants.end());
    const BufferMap<std::vector<size_t>> readers = find_readers(graph.stages);
    for (size_t begin = 0, end = 0; begin < graph.stages.size(); begin = end + 1) {
      for (end = begin; end < graph.stages.size() && !graph.stages[end].is_host();) ++end;
      const auto is_needed = [&](const Buffer& buffer) {
        return graph.is_read_outside(buffer) ||
               (!readers.at(buffer).empty() && readers.at(buffer).back() >= end);
      };
      compute(graph, std::span(graph.stages).subspan(begin, end - begin), is_needed);
      if (end < graph.stages.size()) execute(steps_of(graph.stages[end]));
    }
  }

  /// Runs a stretch of stages that has no control among them, as one function.
  void compute(const Graph& graph, std::span<const Stage> stages,
               FunctionRef<bool(const Buffer&)> is_needed) {
    if (stages.empty()) return;
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
    BufferSet seen;
    for (const Stage& stage : stages) {
      append(inputs, filter(stage.inputs(), [&](const Buffer& input) { return seen.insert(input).second; }));
      seen.insert(stage.outputs.begin(), stage.outputs.end());
      append(outputs, filter(stage.outputs, is_needed));
    }
    const std::vector<Array> arguments = map(inputs, [&](const Buffer& input) { return values_.at(input); });

    // Lowering keeps long sums accurate.
    const Function function =
        lower_blocks(to_function("model", {stages.begin(), stages.end()}, inputs, outputs));
    for (const Expr& dim : dims_of(function)) value_of(dim);
    const std::vector<Array> results = interpret(function, arguments, Checks::Strict, dims_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      values_[outputs[i]] = results[i];
      if (graph.storage.contains(outputs[i])) copy_into_base(results[i], graph.storage.of(outputs[i]));
    }
  }

  void copy_into_base(const Array& part, const Storage& storage) {
    const auto number = [&](const Expr& size) { return evaluate(size).as_int().value(); };
    const std::vector<int64_t> steps = map(storage.strides.steps, number);
    const int64_t offset = number(storage.strides.offset);
    const int64_t size = size_of(part.dtype());
    for (int64_t i = 0; i < part.size(); ++i) {
      int64_t position = offset;
      int64_t rest = i;
      for (size_t axis = steps.size(); axis-- > 0; rest /= part.shape()[axis]) {
        position += rest % part.shape()[axis] * steps[axis];
      }
      std::copy_n(part.data() + i * size, size, values_.at(storage.base).data() + position * size);
    }
  }

  BufferMap<Array> values_;
  ExprMap<int64_t> dims_;
};

}  // namespace

std::vector<Array> interpret(const Graph& graph, const Feeds& feeds) {
  const auto feed_for = [&](const Port& input) {
    if (!feeds.contains(input.name)) fail("input '{}' is missing", input.name);
    return feeds.at(input.name);
  };
  return GraphInterpreter().run(graph, map(graph.inputs, feed_for));
}

}  // namespace kiln
