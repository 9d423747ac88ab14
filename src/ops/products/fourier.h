#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

struct FourierOptions {
  bool inverse = false;
  /// The spectrum is given, or wanted, only up to half the length. An inverse is then real.
  bool onesided = false;
};

/// The discrete Fourier transform along `axis`, which is cut or padded to `length`. The last axis holds a
/// real part and perhaps an imaginary one. It takes n log n steps if the length is fixed, and n * n if it is
/// not.
Tensor dft(const Tensor& x, int64_t axis, const Expr& length, const FourierOptions& options);

}  // namespace kiln::ops
