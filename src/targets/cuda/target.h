#pragma once

#include <string>
#include <string_view>

#include "kiln/compile.h"

namespace kiln::cuda {

struct Target {
  TargetInfo info;
  /// Such as "sm_90".
  std::string arch;
};

/// "cuda", with any of its attributes. Without arch=, they are read from the device.
Target parse_target(std::string_view text);

}  // namespace kiln::cuda
