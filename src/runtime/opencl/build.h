#pragma once

#include <string>
#include <string_view>

#include "runtime/opencl/context.h"

namespace kiln::runtime::opencl {

/// Builds OpenCL C for the device, or takes it from the cache. An error holds the compiler's log.
Owned<cl_program> build_program(const Context& context, std::string_view source);

Owned<cl_kernel> make_kernel(cl_program program, const std::string& symbol);

}  // namespace kiln::runtime::opencl
