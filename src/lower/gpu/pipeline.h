#pragma once

#include <array>
#include <span>

#include "ir/shared_layout.h"
#include "ir/verifier.h"

namespace kiln {

struct GpuPass {
  std::string_view name;
  Function (*run)(const Function&, const GpuLimits&);
  std::string_view summary;
};

std::span<const GpuPass> gpu_passes();

/// A pass of either kind.
struct AnyPass {
  std::string_view name;
  std::function<Function(const Function&, const GpuLimits&)> run;
};

/// An error, which lists the passes, if there is none of that name.
AnyPass find_any_pass(std::string_view name);

/// One launch, as each of its threads runs it. Its bound loops only name the thread and the group.
struct GpuKernel {
  Function function;
  /// The function's parameters, before they were flattened. It may read its outputs too.
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::array<Expr, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> group = {1, 1, 1};
  SharedLayout shared;
};

/// The launches of a scheduled function, in order. What passes between them is among their parameters.
std::vector<GpuKernel> lower_for_gpu(const Function& function, const GpuLimits& limits);

}  // namespace kiln
