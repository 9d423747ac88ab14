#pragma once

#include "kiln/target.h"
#include "targets/gpu/c/dialect.h"

namespace kiln::cuda {

/// Prints CUDA C that includes no header.
gpu::KernelSource print_kernel(const GpuKernel& kernel, const std::vector<Expr>& dims,
                               const TargetInfo& target);

}  // namespace kiln::cuda
