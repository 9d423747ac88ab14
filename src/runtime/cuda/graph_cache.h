#pragma once

#include <list>
#include <optional>
#include <span>
#include <vector>

#include "runtime/cuda/graph.h"

namespace kiln::runtime::cuda {

/// The graphs of an executor's latest kinds of run.
class GraphCache {
 public:
  /// Runs with one key call the same kernels in the same order. Null if the key is new: a graph is built when
  /// it comes a second time, so that shapes that never return cost nothing.
  Graph* find(CUctx_st* context, std::span<const int64_t> key, std::span<const KernelCall> calls);

 private:
  struct Entry {
    std::vector<int64_t> key;
    std::optional<Graph> graph;
  };

  /// The most recent first.
  std::list<Entry> entries_;
};

}  // namespace kiln::runtime::cuda
