#pragma once

#include <cstdint>

namespace kiln {

/// How far to take a scheduled function. Short of `Binary`, the result is text.
enum class CodeForm : uint8_t { Lowered, Source, Assembly, Binary };

}  // namespace kiln
