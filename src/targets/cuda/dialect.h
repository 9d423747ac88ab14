#pragma once

#include "targets/gpu/c/dialect.h"

namespace kiln::cuda {

/// Prints CUDA C that includes no header.
gpu::KernelSource print_kernel(const GpuKernel& kernel, const std::vector<Expr>& dims, bool has_tensor_cores);

}  // namespace kiln::cuda
