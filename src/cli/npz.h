#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "kiln/array.h"

namespace kiln::cli {

struct NamedArray {
  std::string name;
  Array array;
};

/// The arrays in the bytes of an .npz file, compressed or not.
std::vector<NamedArray> parse_npz(std::span<const std::byte> file);

/// The bytes of an uncompressed .npz file.
Array make_npz(const std::vector<NamedArray>& arrays);

}  // namespace kiln::cli
