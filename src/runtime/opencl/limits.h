#pragma once

#include "runtime/opencl/device.h"
#include "runtime/program.h"

namespace kiln::runtime::opencl {

// Each throws if the device falls short, and says what to compile for instead.

/// Extensions, images of a fixed size, groups and local memory: what is known before the code is built.
void check_program_fits(const Device& device, const Program& program);

/// A built kernel may allow a smaller group than its device does, if it needs many registers.
void check_kernel_fits(const Device& device, const Kernel& kernel, cl_kernel built);

void check_image_fits(const Device& device, int64_t width, int64_t height);

}  // namespace kiln::runtime::opencl
