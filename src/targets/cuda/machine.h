#pragma once

#include <string>
#include <string_view>

#include "kiln/compile.h"

namespace kiln::cuda {

struct Machine {
  TargetInfo info;
  /// Such as "sm_90".
  std::string arch;
};

/// "cuda", with any of its attributes. Without arch=, they are read from the device.
Machine parse_machine(std::string_view text);

}  // namespace kiln::cuda
