#pragma once

#include <vector>

#include "graph/graph.h"

namespace kiln {

/// The stages of one kernel, or one stage of the host.
struct Group {
  std::vector<Stage> stages;
  /// What it leaves in memory, in the order of the stages. Nothing else that it computes is read outside it.
  std::vector<Buffer> results;

  /// What it reads and does not compute, in order of first use.
  std::vector<Buffer> inputs() const;
  bool is_host() const { return stages.front().is_host(); }
  /// Replaces each buffer that it reads or writes with one of the same type and rank.
  void map_buffers(FunctionRef<Buffer(const Buffer&)> replacement);
  /// Rewrites every expression in which a dimension may stand.
  void map_sizes(ExprRewrite replacement);
};

/// A stage round which a kernel's tiles are built: a contraction or a window. It takes its epilogue along.
bool is_anchor(const Stage& stage);

/// Whether the stage takes from the tensor, if it reads it at all, just the element that it is computing.
bool reads_in_place(const Stage& stage, const Buffer& tensor);

/// Kernels that are any longer take too long to schedule.
inline constexpr size_t kMostStagesInGroup = 32;

}  // namespace kiln
