#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "kiln/array.h"

namespace kiln {

inline std::span<const std::byte> bytes_of(const Array& array) { return {array.data(), array.byte_size()}; }
inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Some of the bytes of `whole`, which is kept alive.
inline Array byte_slice(const Array& whole, size_t offset, size_t size) {
  return Array::view(DType::U8, {static_cast<int64_t>(size)}, whole.data() + offset,
                     std::make_shared<Array>(whole));
}

}  // namespace kiln
