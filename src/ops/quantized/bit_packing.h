#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

/// Each `group` codes are the digits of one number, and the numbers lie end to end in as few bits as they
/// need. The least significant digit and bit come first.
struct Packing {
  int64_t axis = -1;
  int64_t radix = 2;
  int64_t group = 1;
};

/// From uint8 codes to words of an unsigned type, and back to `count` codes.
Tensor pack_bits(const Tensor& codes, const Packing& packing, DType word);
Tensor unpack_bits(const Tensor& words, const Packing& packing, const Expr& count);

}  // namespace kiln::ops
