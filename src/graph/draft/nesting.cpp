// How a nested graph comes by the tensors of those around it.
#include "compute/loop_nests.h"
#include "graph/draft/draft.h"
#include "support/containers.h"

namespace kiln {

/// The same elements in a buffer that passes leave as it is. The copy fuses with what it copies, if nothing
/// else reads that.
Buffer GraphDraft::as_port(const Buffer& buffer) {
  const Definition definition = *find_definition(buffer);
  if (definition.is_port) return buffer;
  GraphDraft& owner = *definition.owner;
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
Buffer GraphDraft::capture(const Buffer& buffer, BufferMap<Buffer>& captured) {
  if (definitions_.contains(buffer)) return buffer;
  // Depth first, on a stack of its own: a chain may be long.
  for (std::vector<Buffer> path = {buffer}; !captured.contains(buffer);) {
    const Stage* stage = producer(path.back());
    const bool is_repeated =
        find_definition(path.back())->is_fixed && stage != nullptr && stage->is_definition();
    const std::vector<Buffer> sources = is_repeated ? stage->inputs() : std::vector<Buffer>();
    const auto missing =
        std::ranges::find_if(sources, [&](const Buffer& source) { return !captured.contains(source); });
    if (missing != sources.end()) {
      path.push_back(*missing);
    } else {
      capture_alone(path.back(), captured);
      path.pop_back();
    }
  }
  return captured.at(buffer);
}

/// What a repeated stage reads has been captured already.
void GraphDraft::capture_alone(const Buffer& buffer, BufferMap<Buffer>& captured) {
  const Stage* stage = producer(buffer);
  if (!find_definition(buffer)->is_fixed) {
    const Buffer port = as_port(buffer);
    captured[buffer] = definitions_.contains(port) ? port : input(port);
  } else if (stage == nullptr || !stage->is_definition()) {
    captured[buffer] = constant(buffer.name(), folded(buffer));
  } else {
    Stage own = with_captures(*stage, captured);
    for (Buffer& output : own.outputs) {
      const Buffer original = std::exchange(output, clone(output, output.name()));
      captured[original] = output;
    }
    graph_.stages.push_back(std::move(own));
  }
}

Stage GraphDraft::with_captures(Stage stage, BufferMap<Buffer>& captured) {
  const std::vector<Buffer> inputs = stage.inputs();
  stage.map_buffers(
      [&](const Buffer& buffer) { return contains(inputs, buffer) ? capture(buffer, captured) : buffer; });
  return stage;
}

void GraphDraft::capture_outer_tensors() {
  BufferMap<Buffer> captured;
  for (Stage& stage : std::exchange(graph_.stages, {})) {
    Stage own = with_captures(std::move(stage), captured);
    graph_.stages.push_back(std::move(own));
  }
}

}  // namespace kiln
