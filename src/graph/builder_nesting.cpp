// How a nested graph comes by the tensors of those around it.
#include "compute/loop_nests.h"
#include "graph/builder.h"
#include "support/containers.h"

namespace kiln {

/// The same elements in a buffer that passes leave as it is. The copy fuses with what it copies, if nothing
/// else reads that.
Buffer GraphBuilder::as_port(const Buffer& buffer) {
  const Definition definition = *find_definition(buffer);
  if (definition.is_port) return buffer;
  GraphBuilder& owner = *definition.owner;
  const auto [entry, is_new] = owner.ports_.try_emplace(buffer);
  if (is_new) {
    Stage copy = copy_stage(buffer, buffer.name());
    entry->second = copy.output();
    owner.graph_.operands.push_back(copy.output());
    owner.definitions_.emplace(
        copy.output(), Definition{.owner = &owner, .stage = owner.graph_.stages.size(), .is_port = true});
    owner.graph_.stages.push_back(std::move(copy));
  }
  return entry->second;
}

/// Weights, and the stages that prepare them, are repeated inside, where they can be folded and packed for
/// their readers. Any other tensor becomes an input.
Buffer GraphBuilder::capture(const Buffer& buffer, BufferMap<Buffer>& captured) {
  if (definitions_.contains(buffer)) return buffer;
  if (const auto found = captured.find(buffer); found != captured.end()) return found->second;
  const Definition& definition = *find_definition(buffer);
  const Stage* stage = producer(buffer);
  if (!definition.is_fixed) {
    const Buffer port = as_port(buffer);
    return captured[buffer] = definitions_.contains(port) ? port : input(port);
  }
  if (stage == nullptr || !stage->procedure.empty()) {
    return captured[buffer] = constant(buffer.name(), folded(buffer));
  }
  Stage own = with_captures(*stage, captured);
  for (Buffer& output : own.outputs) {
    const Buffer original = std::exchange(output, clone(output, output.name()));
    captured[original] = output;
  }
  graph_.stages.push_back(std::move(own));
  return captured.at(buffer);
}

Stage GraphBuilder::with_captures(Stage stage, BufferMap<Buffer>& captured) {
  const std::vector<Buffer> inputs = stage.inputs();
  stage.rewrite_exprs([&](const Expr& node) {
    const bool is_input = node->op == Op::Load && contains(inputs, node->buffer());
    return is_input ? load(capture(node->buffer(), captured), node->operands) : node;
  });
  return stage;
}

void GraphBuilder::capture_outer_tensors() {
  BufferMap<Buffer> captured;
  for (Stage& stage : std::exchange(graph_.stages, {})) {
    Stage own = with_captures(std::move(stage), captured);
    graph_.stages.push_back(std::move(own));
  }
}

}  // namespace kiln
