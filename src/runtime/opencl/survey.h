#pragma once

#include <string>
#include <vector>

#include "runtime/opencl/device.h"

namespace kiln::runtime::opencl {

/// This machine's OpenCL devices, as far as a compiler cares.
struct Survey {
  struct Device {
    std::string name;
    std::string driver;
    Traits traits;
  };

  /// In the order of `all_devices`.
  std::vector<Device> devices;
  /// Why there are none.
  std::string absence;
};

/// Opens the drivers in this process. A driver does not survive a fork, so children that are forked later
/// cannot use OpenCL.
Survey survey_here();

}  // namespace kiln::runtime::opencl
