#include "graph/passes/constant_evaluator.h"

#include <set>

#include "graph/passes/passes.h"
#include "support/containers.h"

namespace kiln {

ConstantEvaluator::ConstantEvaluator(const Graph& graph)
    : graph_(graph), writers_(find_writers(graph.stages)) {}

Array ConstantEvaluator::evaluate(const Stage& stage) const {
  Graph part;
  std::set<size_t> needed;
  for (std::vector<Buffer> wanted = stage.inputs(); !wanted.empty();) {
    const Buffer input = wanted.back();
    wanted.pop_back();
    if (graph_.constants.contains(input)) {
      part.constants.emplace(input, graph_.constants.at(input));
    } else if (needed.insert(writers_.at(input)).second) {
      append(wanted, graph_.stages[writers_.at(input)].inputs());
    }
  }
  for (const size_t writer : needed) part.stages.push_back(graph_.stages[writer]);
  part.stages.push_back(stage);
  fold_constants(part);
  return part.constants.at(stage.output());
}

}  // namespace kiln
