#pragma once

#include <array>
#include <span>

#include "ir/verifier.h"

namespace kiln {

struct GpuPass {
  std::string_view name;
  Function (*run)(const Function&, const GpuLimits&);
  std::string_view summary;
};

std::span<const GpuPass> gpu_passes();
/// Runs a pass of either kind. An error, which lists them, if there is none of that name.
Function run_pass(std::string_view name, const Function& function, const GpuLimits& limits = {});

/// One launch, as each of its threads runs it. Its bound loops only name the thread and the group.
struct GpuKernel {
  /// Its outputs are the buffers that it writes, which it may also read.
  Function function;
  std::array<Expr, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> group = {1, 1, 1};
  int64_t shared_bytes = 0;
};

/// The launches of a scheduled function, in order. What passes between them is among their parameters.
std::vector<GpuKernel> lower_for_gpu(const Function& function, const GpuLimits& limits);

}  // namespace kiln
