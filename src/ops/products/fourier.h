#pragma once

#include "kiln/ops.h"
#include "ops/indexing/selection.h"

namespace kiln::ops {

struct FourierOptions {
  bool inverse = false;
  /// The spectrum is given, or wanted, only up to half the length. An inverse is then real.
  bool onesided = false;
};

/// The discrete Fourier transform along `axis`, which is cut or padded to `length`. The last axis holds a
/// real part and perhaps an imaginary one. It takes n log n steps. For an open length, each run works out how
/// to take them, through `read`.
Tensor dft(const Tensor& x, int64_t axis, const Expr& length, const FourierOptions& options,
           const CountReader& read);

}  // namespace kiln::ops
