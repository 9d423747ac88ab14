#include "compute/loop_nests.h"
#include "graph/passes.h"
#include "graph/strided.h"
#include "ir/interpreter.h"
#include "support/containers.h"

namespace kiln {
namespace {

std::vector<Array> evaluate(const Stage& stage, const BufferMap<Array>& constants) {
  if (const auto result = evaluate_strided(stage, constants)) return {*result};
  const std::vector<Buffer> inputs = stage.inputs();
  return interpret(to_function("constant", {stage}, inputs, stage.outputs),
                   map(inputs, [&](const Buffer& input) { return constants.at(input); }));
}

}  // namespace

void fold_constants(Graph& graph) {
  const BufferSet foldable = find_foldable(graph);
  BufferMap<std::vector<size_t>> readers = find_readers(graph);
  std::vector<Stage> remaining;
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    const Stage& stage = graph.stages[i];
    if (!foldable.contains(stage.output())) {
      remaining.push_back(stage);
      continue;
    }
    const std::vector<Array> results = evaluate(stage, graph.constants);
    for (size_t k = 0; k < results.size(); ++k) graph.constants.emplace(stage.outputs[k], results[k]);
    // What has served its last reader goes at once, so that a model is never held several times over.
    for (const Buffer& input : stage.inputs()) {
      std::erase(readers.at(input), i);
      if (readers.at(input).empty()) graph.constants.erase(input);
    }
  }
  graph.stages = std::move(remaining);
}

}  // namespace kiln
