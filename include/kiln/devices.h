#pragma once

#include <string>
#include <vector>

namespace kiln {

/// Something on this machine that runs models.
struct DeviceInfo {
  /// "cpu", "opencl" or "cuda".
  std::string kind;
  /// Its number among the devices of its kind. KILN_DEVICE takes this, or a part of the name.
  int number = 0;
  std::string name;
  std::string driver;
  /// Strings that compile for this very device, on any machine.
  std::vector<std::string> targets;
  /// An OpenCL device may be the CPU under another name.
  bool is_gpu = false;
};

struct DeviceList {
  /// The CPU first.
  std::vector<DeviceInfo> devices;
  /// For each kind that has no device, why.
  std::vector<std::string> absences;
};

DeviceList list_devices();

}  // namespace kiln
