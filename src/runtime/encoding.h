#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/program.h"

namespace kiln::runtime {

/// The format that is written. Every earlier one is read.
inline constexpr uint64_t kFormat = 2;

/// Everything in a program but its code and weights. Equal programs give equal bytes.
std::vector<std::byte> encode(const Program& program);

/// Takes any bytes safely. The result still needs `validate`.
Program decode(std::span<const std::byte> bytes, uint64_t format = kFormat);

}  // namespace kiln::runtime
