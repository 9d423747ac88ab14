#pragma once

#include <optional>
#include <string>
#include <vector>

#include "targets/cpu/machine.h"

namespace kiln::cpu {

/// An object that defines each function that `objects` call and lack, such as powf, as a jump through the
/// table of `runtime::Import`s. Nothing if there is no such function.
std::optional<std::string> define_imports(const std::vector<std::string>& objects, const Machine& target);

}  // namespace kiln::cpu
