#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace kiln {

inline constexpr size_t kDigestLength = 32;

/// A 128-bit hash in hexadecimal. It tells contents apart unless someone has set out to make them collide.
std::string digest(std::span<const std::byte> bytes);

}  // namespace kiln
