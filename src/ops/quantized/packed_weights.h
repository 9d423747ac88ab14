#pragma once

#include <cstdint>

#include "kiln/ops.h"
#include "support/function_ref.h"

namespace kiln::ops {

// A packed weight is an expression, and never a tensor of floats, which folding would store. The operator
// that reads it decodes each element in place:
//
//   y[m, n] = sum[k](x[m, k] * ((float32(bytes[n, k // 2] >> k % 2 * 4 & 15) - 8) * scale[n, k // 32]))

/// Gives the float32 element at some indices.
using Decoder = FunctionRef<Expr(const Indices&)>;

/// `matmul` of `x` and a matrix of that shape. The result is float32. With `rounding_block`, each block of
/// so many elements of a row of `x` may be rounded to int8.
Tensor decoded_matmul(const Tensor& x, const Shape& shape, Decoder matrix,
                      std::optional<int64_t> rounding_block = std::nullopt);

/// `gather` from a table of that shape, except that an index out of range gives zeros. The result is float32.
Tensor decoded_gather(const Shape& shape, Decoder table, const Tensor& indices, size_t axis);

/// A code of 2, 4 or 8 bits, from bytes that hold several along their last axis, the lowest bits first.
Expr packed_code(const Tensor& bytes, int64_t bits, Indices at);

/// The two codebooks of the bitsandbytes library: a float of 4 bits, and quantiles of the normal
/// distribution.
enum class Codebook : uint8_t { Float4, NormalFloat4 };

/// What a code of 4 bits stands for, from -1 to 1.
Expr codebook_value(Codebook codebook, const Expr& code);

}  // namespace kiln::ops
