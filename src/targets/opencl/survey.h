#pragma once

#include <string>
#include <vector>

#include "runtime/opencl/device.h"

namespace kiln::opencl {

/// What the compiler knows of this machine's OpenCL devices.
struct Survey {
  struct Device {
    std::string name;
    std::string driver;
    runtime::opencl::Traits traits;
  };

  /// In the runtime's order.
  std::vector<Device> devices;
  /// Why there are none.
  std::string absence;
};

/// A process that has opened OpenCL can no longer fork children that use it. So unless this one has loaded a
/// driver already, a short-lived child asks, and a program may compile first and fork its workers afterwards.
const Survey& survey_devices();

}  // namespace kiln::opencl
