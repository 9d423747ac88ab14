#pragma once

#include <string_view>

#include "kiln/compile.h"
#include "runtime/cpu/architecture.h"

namespace kiln::cpu {

struct Machine {
  /// What rules see.
  TargetInfo info;
  runtime::Architecture arch;
};

/// "cpu", or "cpu:" and any of arch=, l1= and l2=. What is not given is read from this machine.
Machine parse_machine(std::string_view text);

}  // namespace kiln::cpu
