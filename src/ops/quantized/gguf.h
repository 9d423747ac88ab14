#pragma once

#include <string_view>

#include "kiln/ops.h"

namespace kiln::ops {

/// Decodes a vector of bytes to float32. `format` names one of GGUF's block formats, such as "gguf:q4_0".
Tensor decode_gguf(const Tensor& bytes, std::string_view format, const Shape& shape);

}  // namespace kiln::ops
