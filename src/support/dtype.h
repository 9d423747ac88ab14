#pragma once

#include <algorithm>
#include <optional>

#include "kiln/dtype.h"

namespace kiln {

/// The type that has `value` in a column of the table, as in `find_dtype(&TypeTraits::onnx_code, 1)`.
template <typename Column, typename Value>
std::optional<DType> find_dtype(Column column, const Value& value) {
  const auto* const row = std::ranges::find(kTypes, value, column);
  return row == kTypes.end() ? std::nullopt : std::optional(row->dtype);
}

}  // namespace kiln
