#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/opencl/context.h"
#include "runtime/program.h"

namespace kiln::runtime::opencl {

/// OpenCL C, and the kernels that it defines.
struct Unit {
  std::string source;
  std::span<const Kernel> kernels;
};

/// Builds each unit for the device, on every core. The driver's binary is cached on disk, under the source,
/// the options, the device and the driver's version. An error holds the compiler's log, or says which kernel
/// the device cannot run. `extensions` are those that the code needs.
std::vector<Owned<cl_program>> build_programs(const Context& context, const std::vector<Unit>& units,
                                              const std::vector<std::string>& extensions);

Owned<cl_kernel> make_kernel(cl_program program, const std::string& symbol);

}  // namespace kiln::runtime::opencl
