#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/cuda/context.h"

namespace kiln::runtime::cuda {

/// A launch with all of its numbers worked out.
struct KernelCall {
  /// What the driver takes, which points into this call and into `pointers`.
  KernelNodeParams parameters(std::vector<void*>& pointers) const;

  bool operator==(const KernelCall&) const = default;

  CUfunc_st* function = nullptr;
  std::array<uint32_t, 3> grid = {};
  std::array<uint32_t, 3> block = {};
  uint32_t dynamic_shared_bytes = 0;
  /// Addresses, and then dims: 8 bytes each.
  std::vector<uint64_t> arguments;
};

/// A chain of kernels that the driver starts with one call.
///
/// It is built node by node, and not by capturing a stream, since any thread that waits for the device would
/// spoil a capture.
class Graph {
 public:
  /// `context` must be current, here and in `launch`.
  Graph(CUctx_st* context, std::span<const KernelCall> calls);

  /// `calls` are those that it was built from, except for their grids and arguments. Launches that are
  /// under way keep theirs.
  void launch(std::span<const KernelCall> calls, CUstream_st* stream);

 private:
  std::vector<KernelCall> calls_;
  /// Kept because its nodes are the handles by which the executable is changed.
  Owned<CUgraph_st> graph_;
  std::vector<CUgraphNode_st*> nodes_;
  Owned<CUgraphExec_st> executable_;
  std::vector<void*> pointers_;
};

}  // namespace kiln::runtime::cuda
