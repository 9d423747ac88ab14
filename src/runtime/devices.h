#pragma once

#include <functional>

#include "kiln/devices.h"
#include "runtime/opencl/survey.h"

namespace kiln::runtime {

/// This machine's devices, given a way to ask OpenCL for its own.
DeviceList list_devices(const std::function<opencl::Survey()>& survey_opencl);

}  // namespace kiln::runtime
