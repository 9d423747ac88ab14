#pragma once

#include "graph/graph.h"

namespace kiln {

/// Computes constants that a pass needs before folding, each in the time of its own stages. The graph must
/// not change meanwhile.
class ConstantEvaluator {
 public:
  explicit ConstantEvaluator(const Graph& graph);

  /// The result of one more stage, which reads only what the graph computes from constants.
  Array evaluate(const Stage& stage) const;

 private:
  const Graph& graph_;
  BufferMap<size_t> writers_;
};

}  // namespace kiln
