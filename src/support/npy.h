#pragma once

#include <span>
#include <string>

#include "kiln/array.h"

namespace kiln {

/// Whether the bytes start as an .npy file does.
bool starts_like_npy(std::span<const std::byte> file);

/// The array in the bytes of an .npy file, of either byte order and either element order. It shares
/// those bytes where it can.
Array parse_npy(const Array& file);

/// What comes before the array's own bytes in an .npy file.
std::string npy_header(const Array& array);

}  // namespace kiln
