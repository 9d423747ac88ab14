#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/compile.h"

namespace kiln::cuda {

struct Machine {
  TargetInfo info;
  /// Such as "sm_90", with the oldest first. `info` is that one's.
  std::vector<std::string> archs;
};

/// "cuda", with any of its attributes. Without arch=, they are read from the device.
Machine parse_machine(std::string_view text);

}  // namespace kiln::cuda
