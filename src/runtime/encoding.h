#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/program.h"

namespace kiln::runtime {

/// Everything in a program but its code and weights. Equal programs give equal bytes.
std::vector<std::byte> encode(const Program& program);

/// Takes any bytes safely. The result still needs `validate`.
Program decode(std::span<const std::byte> bytes);

}  // namespace kiln::runtime
