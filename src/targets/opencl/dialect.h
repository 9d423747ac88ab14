#pragma once

#include "targets/gpu/c/dialect.h"

namespace kiln::opencl {

/// Prints OpenCL C 1.2. Without `has_half`, a float16 in a register is a float, which needs no extension.
gpu::KernelSource print_kernel(const GpuKernel& kernel, const std::vector<Expr>& dims, bool has_half,
                               bool has_int64);

/// The extensions that the source enables.
std::vector<std::string> extensions_of(const gpu::KernelSource& source);

}  // namespace kiln::opencl
