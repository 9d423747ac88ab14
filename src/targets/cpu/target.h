#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/compile.h"

namespace kiln::cpu {

struct Target {
  /// What rules see.
  TargetInfo info;
  /// LLVM's name for the processor.
  std::string arch;
  /// What code for it needs of the machine that runs it.
  std::vector<std::string> features;
};

/// "cpu", or "cpu:" and any of arch=, l1= and l2=. What is not given is read from this machine.
Target parse_target(std::string_view text);

}  // namespace kiln::cpu
