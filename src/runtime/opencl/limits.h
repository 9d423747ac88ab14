#pragma once

#include "runtime/opencl/device.h"
#include "runtime/program.h"

namespace kiln::runtime::opencl {

/// What the driver says of a kernel that it has built.
struct BuiltKernel {
  const Kernel* kernel = nullptr;
  int64_t largest_group = 0;
  uint64_t local_bytes = 0;
};

BuiltKernel describe_built(const Device& device, const Kernel& kernel, cl_kernel built);

// Each throws if the device falls short, and says what to compile for instead.

/// Extensions, int64, images, groups and local memory: what is known before the code is built.
void check_program_fits(const Device& device, const Program& program);

/// A built kernel may allow a smaller group than its device does, if it needs many registers.
void check_kernels_fit(const Device& device, std::vector<BuiltKernel> kernels);

void check_image_fits(const Device& device, int64_t width, int64_t height);

}  // namespace kiln::runtime::opencl
