#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kiln/array.h"

namespace kiln {

/// Whether a NaN matches one that is expected. It never matches anything else.
enum class TwoNaNs : uint8_t { Agree, Differ };

/// Says how two arrays differ, or nothing if they agree. Floats may differ by `tolerance` times the largest
/// finite magnitude that is expected. Other types must be equal.
std::optional<std::string> compare(const Array& actual, const Array& expected, double tolerance,
                                   TwoNaNs nans = TwoNaNs::Agree);

}  // namespace kiln
