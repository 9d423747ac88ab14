#pragma once

#include <cstdint>
#include <string_view>

namespace kiln {

/// The type of a tensor's elements. The numbers are stored in .kiln files.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64 };

/// NumPy's name for the type, such as "float32".
std::string_view to_string(DType dtype);
DType parse_dtype(std::string_view name);

/// Bytes per element. A Bool takes one, and holds 0 or 1.
int size_of(DType dtype);

constexpr bool is_float(DType dtype) { return dtype >= DType::F16; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::I8 && dtype <= DType::I64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::U8 && dtype <= DType::U64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

}  // namespace kiln
