#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/opcode.h"
#include "kiln/dtype.h"

namespace kiln {

/// One value of any element type: an integer extended to 64 bits, or a float widened to a double.
/// This file is the one definition of what each opcode means: the interpreter and constant folding share it.
struct Scalar {
  int64_t bits = 0;

  static Scalar integer(DType dtype, int64_t value);
  static Scalar real(DType dtype, double value);
  double real() const { return std::bit_cast<double>(bits); }
};

/// The extremes of a type; infinite for the floats that have infinities.
Scalar lowest_value(DType dtype);
Scalar highest_value(DType dtype);

Scalar convert(Scalar value, DType from, DType to);
Scalar reinterpret(Scalar value, DType from, DType to);

/// Applies an opcode whose operands all have the type `dtype`.
Scalar apply(Op op, DType dtype, std::span<const Scalar> operands);

/// The address needs no alignment.
Scalar read_scalar(DType dtype, const std::byte* address);
void write_scalar(DType dtype, std::byte* address, Scalar value);

}  // namespace kiln
