// Within this file a signal is [..., part, time], so that vectors run along time.
#include "ops/products/fourier.h"

#include <bit>
#include <numbers>

#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

/// Up to this length, a transform is one matrix product.
constexpr int64_t kLargestRadix = 64;

const Expr& length_of(const Tensor& x) { return x.shape().back(); }

std::vector<Expr> with_last(const std::vector<Expr>& items, size_t count, const std::vector<Expr>& last) {
  return spliced(items, items.size() - count, count, last);
}

Tensor resized(const Tensor& x, const Expr& length) {
  std::vector<Padding> pads(x.rank());
  pads.back().after = simplify(length - length_of(x));
  return pad(x, pads);
}

/// The powers of exp(2 pi i * sign / order).
class Roots {
 public:
  Roots(const Expr& order, int sign, DType dtype) : order_(order) {
    // A fixed table is made by the compiler, so its precision costs nothing.
    const DType real = is_const(order) ? DType::F64 : dtype;
    const auto entry = [&](const Indices& at) {
      const Expr angle = cast(real, at[1]) / cast(real, order) * (2 * std::numbers::pi * sign);
      return cast(dtype, select(at[0] == 1, cos(angle), sin(angle) * cast(real, at[0] - 1)));
    };
    table_ = compute({3, order}, entry, "roots");
  }

  /// How much of the part `from` of a number its product with a power has in the part `to`.
  Expr factor(const Expr& power, const Expr& from, const Expr& to) const {
    return table_(1 + to - from, power % order_);
  }

  /// One part of the product of a power with the number that `x` has at `at`.
  Expr times(const Expr& power, const Tensor& x, Indices at, const Expr& part) const {
    const auto term = [&](int from) {
      at[at.size() - 2] = from;
      return x(at) * factor(power, from, part);
    };
    return is_int(x.shape()[x.rank() - 2], 1) ? term(0) : term(0) + term(1);
  }

 private:
  Expr order_;
  Tensor table_;
};

Tensor transform(const Tensor& x, int sign);

Tensor by_definition(const Tensor& x, int sign) {
  const Roots roots(length_of(x), sign, x.dtype());
  const Expr from = reduce_axis(x.shape()[x.rank() - 2], "part");
  const Expr time = reduce_axis(length_of(x), "time");
  const auto bin = [&](const Indices& at) {
    return sum(x(with_last(at, 2, {from, time})) * roots.factor(time * at.back(), from, at[at.size() - 2]),
               {from, time});
  };
  return compute(with_last(x.shape(), 2, {2, length_of(x)}), bin, "dft");
}

// Cooley and Tukey: with time as a matrix of `rows`, transform its columns, twist, and transform its rows.
Tensor by_factors(const Tensor& x, int sign, int64_t rows, int64_t columns) {
  const size_t first = x.rank() - 2;
  const auto column = [&](const Indices& at) {
    return x(with_last(at, 3, {at[first + 1], at.back() * columns + at[first]}));
  };
  const Tensor down =
      transform(compute(with_last(x.shape(), 2, {columns, x.shape()[first], rows}), column, "columns"), sign);

  const Roots roots(rows * columns, sign, x.dtype());
  const auto twist = [&](const Indices& at) {
    return roots.times(at[first] * at.back(), down, with_last(at, 3, {at.back(), 0, at[first]}),
                       at[first + 1]);
  };
  const Tensor across = transform(compute(with_last(x.shape(), 2, {rows, 2, columns}), twist, "twist"), sign);
  const auto bin = [&](const Indices& at) {
    return across(with_last(at, 2, {at.back() % rows, at[first], at.back() / rows}));
  };
  return compute(with_last(x.shape(), 2, {2, rows * columns}), bin, "bins");
}

// Bluestein: as 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution, which may have any length.
Tensor by_convolution(const Tensor& x, int sign, int64_t length) {
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const size_t part = x.rank() - 2;
  const Roots roots(2 * length, sign, x.dtype());
  const auto chirped = [&](const Tensor& signal) {
    const auto element = [&](const Indices& at) {
      return roots.times(at.back() * at.back(), signal, at, at[part]);
    };
    return compute(with_last(x.shape(), 2, {2, length}), element, "chirp");
  };
  const auto tap = [&](const Indices& at) {
    const Expr lag = min(at[1], padded - at[1]);
    return roots.factor(lag * lag, at[0], 0) / static_cast<double>(padded);
  };
  const Tensor filter = transform(compute({2, padded}, tap, "filter"), -1);
  const Tensor spectrum = transform(resized(chirped(x), padded), -1);
  const auto product = [&](const Indices& at) {
    const Expr across = spectrum(with_last(at, 2, {1 - at[part], at.back()})) * filter(1, at.back());
    return spectrum(at) * filter(0, at.back()) + select(at[part] == 0, -across, across);
  };
  return chirped(transform(compute(spectrum.shape(), product, "filtered"), 1));
}

// Without the division that an inverse has.
Tensor transform(const Tensor& x, int sign) {
  const auto length = length_of(x).as_int();
  if (!length || *length <= kLargestRadix) return by_definition(x, sign);
  for (int64_t rows = kLargestRadix; rows > 1; --rows) {
    // Factors of like size cost least.
    if (*length % rows == 0 && rows * rows <= *length) return by_factors(x, sign, rows, *length / rows);
  }
  return by_convolution(x, sign, *length);
}

// The spectrum of a real signal, from its first half.
Tensor mirrored(const Tensor& x, const Expr& length) {
  const Tensor half = resized(x, length / 2 + 1);
  const auto bin = [&](const Indices& at) {
    const Expr value = half(with_last(at, 1, {min(min(at.back(), length - at.back()), length / 2)}));
    return select((at[at.size() - 2] == 1) & (at.back() > length / 2), -value, value);
  };
  return compute(with_last(x.shape(), 1, {length}), bin, "mirror");
}

// The first and the middle bin of a real signal are real. Exporters write a phase as an arc tangent that is
// -pi, and not pi, for a negative number with no imaginary part at all, and vocoders have been exported so.
// They work because ONNX Runtime's rounding tilts those bins. This tilts the same bins the same way, by far
// less than any rounding.
Tensor with_tilted_real_bins(const Tensor& spectrum, int64_t length) {
  constexpr double kTilt = -0x1p-60;
  const auto element = [&](const Indices& at) {
    const Expr is_first = (at.back() == 0) & !std::has_single_bit(static_cast<uint64_t>(length));
    const Expr is_tilted = (at[at.size() - 2] == 1) & (is_first | ((at.back() * 2 == length) & (length > 2)));
    return select(is_tilted, spectrum(with_last(at, 2, {0, at.back()})) * kTilt, spectrum(at));
  };
  return compute(spectrum.shape(), element, "tilt");
}

}  // namespace

Tensor dft(const Tensor& x, int64_t axis, const Expr& length, const FourierOptions& options) {
  check_min_rank(x, 2, "the signal");
  check_float(x, "the signal");
  const size_t along = resolve_axis(axis, x.rank());
  if (along == x.rank() - 1) fail("the last axis holds the parts of a number, and cannot be transformed");
  fixed(x.shape().back(), "whether the signal is real or complex");
  require((x.shape().back() == 1) | (x.shape().back() == 2), "the last axis of the shape {} must be 1 or 2",
          x.shape());
  require(length > 0, "the length {} must be positive", length);

  Axes time_last = axes_from(0, x.rank());
  Axes time_back = time_last;
  const auto position = static_cast<ptrdiff_t>(along);
  std::rotate(time_last.begin() + position, time_last.begin() + position + 1, time_last.end());
  std::rotate(time_back.begin() + position, time_back.end() - 1, time_back.end());
  const Tensor signal = transpose(widen(x), time_last);

  Tensor result;
  if (options.inverse) {
    const Tensor sums = transform(options.onesided ? mirrored(signal, length) : resized(signal, length), 1);
    const auto mean = [&](const Expr& total) { return total / cast(sums.dtype(), length); };
    result = unary(options.onesided ? slice(sums, -2, 0, 1) : sums, mean, "scale");
  } else {
    result = slice(transform(resized(signal, length), -1), -1, 0, options.onesided ? length / 2 + 1 : length);
    if (const auto points = length.as_int(); points && is_int(x.shape().back(), 1))
      result = with_tilted_real_bins(result, *points);
  }
  return cast(transpose(result, time_back), x.dtype());
}

}  // namespace kiln::ops
