#pragma once

#include <algorithm>
#include <optional>

#include "kiln/dtype.h"

namespace kiln {

/// Whether no target has the type, so that kernels keep its bits in an integer, and compute in another.
constexpr bool is_emulated(DType dtype) {
  return dtype == DType::BF16 || traits(dtype).bits < 8 || (is_float(dtype) && size_of(dtype) == 1);
}

/// The unsigned type that holds the bits of an emulated one.
constexpr DType storage_type(DType dtype) { return size_of(dtype) == 1 ? DType::U8 : DType::U16; }

/// The type that has `value` in a column of the table, as in `find_dtype(&TypeTraits::onnx_code, 1)`.
template <typename Column, typename Value>
std::optional<DType> find_dtype(Column column, const Value& value) {
  const auto* const row = std::ranges::find(kTypes, value, column);
  return row == kTypes.end() ? std::nullopt : std::optional(row->dtype);
}

}  // namespace kiln
