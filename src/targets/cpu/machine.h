#pragma once

#include <string_view>

#include "kiln/compile.h"
#include "runtime/cpu/architecture.h"

namespace kiln::cpu {

struct Machine {
  /// What rules see.
  TargetInfo info;
  runtime::Architecture arch;
  /// By the names in `runtime::kExtensions`.
  std::vector<std::string> extensions;
};

/// "cpu", or "cpu:" and any of arch=, features=, l1= and l2=. What is not given is read from this machine,
/// except that an architecture which is named has only the features that are.
Machine parse_machine(std::string_view text);

}  // namespace kiln::cpu
