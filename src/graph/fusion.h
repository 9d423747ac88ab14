#pragma once

#include <vector>

#include "graph/graph.h"

namespace kiln {

/// The stages of one kernel. Only the last one's results are read outside it.
struct Group {
  std::vector<Stage> stages;

  std::vector<Buffer> inputs() const;
  const std::vector<Buffer>& outputs() const { return stages.back().outputs; }
};

struct FusionLimits {
  /// Attention is one kernel if its scores take more bytes than this.
  int64_t chain_bytes = 0;
};

/// Groups stages into kernels, in an order that can run. A contraction or a window takes its padding and
/// the maps that follow it element by element. Other maps and reductions join their only reader.
/// Two contractions and the row reductions between them, as in attention, become one kernel if what they
/// pass on is larger than the limit.
std::vector<Group> fuse(const Graph& graph, const FusionLimits& limits);

}  // namespace kiln
