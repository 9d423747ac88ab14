#include "runtime/cuda/graph.h"

#include "support/error.h"

namespace kiln::runtime::cuda {

KernelNodeParams KernelCall::parameters(std::vector<void*>& pointers) const {
  pointers.clear();
  for (const uint64_t& argument : arguments) pointers.push_back(const_cast<uint64_t*>(&argument));
  return {.function = function,
          .grid_x = grid[0],
          .grid_y = grid[1],
          .grid_z = grid[2],
          .block_x = block[0],
          .block_y = block[1],
          .block_z = block[2],
          .dynamic_shared_bytes = dynamic_shared_bytes,
          .arguments = pointers.data()};
}

Graph::Graph(CUctx_st* context, std::span<const KernelCall> calls)
    : calls_(calls.begin(), calls.end()),
      graph_(create(context, driver().graph_create, driver().graph_destroy, 0U)),
      nodes_(calls.size()) {
  for (size_t i = 0; i < calls.size(); ++i) {
    const KernelNodeParams parameters = calls[i].parameters(pointers_);
    driver().graph_add_kernel_node(&nodes_[i], graph_.get(), i > 0 ? &nodes_[i - 1] : nullptr, i > 0 ? 1 : 0,
                                   &parameters);
  }
  executable_ = create(context, driver().graph_instantiate, driver().graph_exec_destroy, graph_.get(), 0ULL);
}

void Graph::launch(std::span<const KernelCall> calls, CUstream_st* stream) {
  KILN_ASSERT(calls.size() == calls_.size());
  for (size_t i = 0; i < calls.size(); ++i) {
    if (calls[i] == calls_[i]) continue;
    const KernelNodeParams parameters = calls[i].parameters(pointers_);
    driver().graph_exec_set_kernel_node(executable_.get(), nodes_[i], &parameters);
    calls_[i] = calls[i];
  }
  driver().graph_launch(executable_.get(), stream);
}

}  // namespace kiln::runtime::cuda
