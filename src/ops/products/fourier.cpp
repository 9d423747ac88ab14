// The discrete Fourier transform, by the method that suits the length:
//
//     up to 64                  a product with the matrix of roots of unity
//     with a factor up to 64    Cooley and Tukey's, down to such products
//     any other constant        Bluestein's, as a convolution
//     open                      Stockham's for a power of two, and otherwise Bluestein's
//
// Within this file a signal is [..., part, time], where the parts are the real and the imaginary one, so that
// vectors run along time.
#include "ops/products/fourier.h"

#include <bit>
#include <numbers>

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/views/view.h"
#include "support/containers.h"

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

/// The powers of exp(2 pi i * sign / order). The rows of the table are -sin, cos and sin, so that each entry
/// of a rotation matrix is one load.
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

  /// An entry of the 2 x 2 matrix that multiplies by a power: the weight of the part `from` in the part `to`.
  Expr factor(const Expr& power, const Expr& from, const Expr& to) const {
    return table_(1 + to - from, power % order_);
  }

  /// The real and the imaginary part of a power that is below the order.
  std::pair<Expr, Expr> parts(const Expr& power) const { return {table_(1, power), table_(2, power)}; }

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
// `padded` is a power of two, of at least 2 * length - 1.
Tensor by_convolution(const Tensor& x, int sign, const Expr& length, const Expr& padded) {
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
    return roots.factor(lag * lag, at[0], 0) / cast(x.dtype(), padded);
  };
  const Tensor filter = transform(compute({2, padded}, tap, "filter"), -1);
  const Tensor spectrum = transform(resized(chirped(x), padded), -1);
  const auto product = [&](const Indices& at) {
    const Expr across = spectrum(with_last(at, 2, {1 - at[part], at.back()})) * filter(1, at.back());
    return spectrum(at) * filter(0, at.back()) + select(at[part] == 0, -across, across);
  };
  return chirped(transform(compute(spectrum.shape(), product, "filtered"), 1));
}

/// How often 1 must be doubled to reach `length`.
Expr doublings_to(const Expr& length) {
  const Expr power = reduce_axis(40, "power");
  return sum(cast(DType::I64, (int_constant(DType::I64, 1) << power) < length), {power});
}

// Stockham: each pass joins pairs of transforms into ones twice as long, from one buffer to the other.
Tensor by_passes(const Tensor& x, int sign) {
  const Expr& length = length_of(x);
  const Roots roots(length, sign, x.dtype());
  const Tensor passes = compute({}, [&](const Indices&) { return doublings_to(length); }, "passes");
  const Tensor buffers = placeholder(with_last(x.shape(), 2, {2, 2, length}), x.dtype(), "butterflies");
  const auto transform_line = [&](const Indices& line) {
    const auto at = [&](const Expr& buffer, int part, const Expr& time) {
      return concatenated(line, {buffer, part, time});
    };
    const Expr time = make_var("time");
    std::vector<Stmt> copies;
    for (const int part : {0, 1}) {
      const bool is_given = is_true(x.shape()[x.rank() - 2] > part);
      const Expr value = is_given ? x(concatenated(line, {part, time})) : constant(x.dtype(), 0);
      for (const int buffer : {0, 1}) copies.emplace_back(Store{buffers, at(buffer, part, time), value});
    }

    const Expr pass = make_var("pass");
    const Expr pair = make_var("pair");
    const Expr done = int_constant(DType::I64, 1) << pass;
    const Expr bin = pair & (done - 1);
    const auto [cosine, sine] = roots.parts(bin * (length >> (pass + 1)));
    const auto odd = [&](int part) { return buffers(at(pass % 2, part, pair + length / 2)); };
    const std::array twisted = {odd(0) * cosine - odd(1) * sine, odd(0) * sine + odd(1) * cosine};
    std::vector<Stmt> reads;
    std::vector<Stmt> writes;
    for (const int part : {0, 1}) {
      const Expr first = make_var("even", cosine->type);
      const Expr second = make_var("odd", cosine->type);
      append(reads,
             std::array<Stmt, 2>{Let{first, buffers(at(pass % 2, part, pair))}, Let{second, twisted[part]}});
      writes.emplace_back(Store{buffers, at(1 - pass % 2, part, pair * 2 - bin), first + second});
      writes.emplace_back(Store{buffers, at(1 - pass % 2, part, pair * 2 - bin + done), first - second});
    }
    return sequence(
        {loop_nest({{time, length}}, sequence(copies)),
         loop_nest({{pass, passes(Indices())}, {pair, length / 2}}, sequence(concatenated(reads, writes)))});
  };
  const Tensor both = compute_procedure({buffers}, with_last(x.shape(), 2, {}), transform_line).front();
  const auto bin = [&](const Indices& at) {
    return both(spliced(at, at.size() - 2, 0, {passes(Indices()) & 1}));
  };
  return compute(with_last(x.shape(), 2, {2, length}), bin, "bins");
}

// Without the division that an inverse has. An open length must be a power of two, or short.
Tensor transform(const Tensor& x, int sign) {
  if (can_prove(length_of(x) <= kLargestRadix)) return by_definition(x, sign);
  const auto length = length_of(x).as_int();
  if (!length) return by_passes(x, sign);
  for (int64_t rows = kLargestRadix; rows > 1; --rows) {
    // Factors of like size cost least.
    if (*length % rows == 0 && rows * rows <= *length) return by_factors(x, sign, rows, *length / rows);
  }
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * *length - 1)));
  return by_convolution(x, sign, length_of(x), int_constant(DType::I64, padded));
}

// For an open length, both Stockham's and Bluestein's method are compiled. In each run, the one that does not
// suit the length gets an empty signal.
Tensor transform_any(const Tensor& x, int sign, const CountReader& read) {
  const Expr& length = length_of(x);
  if (is_const(length) || can_prove(length <= kLargestRadix)) return transform(x, sign);
  const Expr is_power = (length & (length - 1)) == 0;
  const Expr direct = read(select(is_power, length, 0), length);
  const Expr other = read(select(is_power, 0, length), length);
  const Expr padded =
      read(select(is_power, 0, int_constant(DType::I64, 1) << doublings_to(2 * length - 1)), 4 * length);
  const auto cut = [&](const Expr& kept) { return compute(with_last(x.shape(), 1, {kept}), x, "signal"); };
  const Tensor quick = transform(cut(direct), sign);
  const Tensor convolved = by_convolution(cut(other), sign, other, padded);
  const auto bin = [&](const Indices& at) {
    return if_then_else(at.back() < direct, quick(at), if_then_else(at.back() < other, convolved(at), 0));
  };
  return compute(with_last(x.shape(), 2, {2, length}), bin, "bins");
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

Tensor dft(const Tensor& x, int64_t axis, const Expr& length, const FourierOptions& options,
           const CountReader& read) {
  check_min_rank(x, 2, "the signal");
  check_float(x, "the signal");
  const size_t along = resolve_axis(axis, x.rank());
  if (along == x.rank() - 1) fail("the last axis holds the parts of a number, and cannot be transformed");
  fixed(x.shape().back(), "whether the signal is real or complex");
  require((x.shape().back() == 1) | (x.shape().back() == 2), "the last axis of the shape {} must be 1 or 2",
          x.shape());
  require(length > 0, "the length {} must be positive", length);

  const size_t last = x.rank() - 1;
  const Tensor signal = move_axis(widen(x), along, last);

  Tensor result;
  if (options.inverse) {
    const Tensor sums =
        transform_any(options.onesided ? mirrored(signal, length) : resized(signal, length), 1, read);
    const auto mean = [&](const Expr& total) { return total / cast(sums.dtype(), length); };
    result = unary(options.onesided ? slice(sums, -2, 0, 1) : sums, mean, "scale");
  } else {
    result = slice(transform_any(resized(signal, length), -1, read), -1, 0,
                   options.onesided ? length / 2 + 1 : length);
    if (const auto points = length.as_int(); points && is_int(x.shape().back(), 1))
      result = with_tilted_real_bins(result, *points);
  }
  return cast(move_axis(result, last, along), x.dtype());
}

}  // namespace kiln::ops
