#include "ops/reductions/normalize.h"

#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/math.h"
#include "ops/reductions/reduce.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

// 1 / sqrt(mean square + epsilon) of `element`, which is defined over the shape of `x`.
Tensor inverse_root_mean_square(const Tensor& x, const Axes& axes, double epsilon,
                                FunctionRef<Expr(const Indices&)> element) {
  const auto square = [&](const Indices& at) { return math::power(element(at), 2); };
  const Tensor squares = reduce_over(x.shape(), axes, true, sum, square, "norm_squares");
  const Expr count = cast(squares.dtype(), reduced_count(x, axes));
  return unary(squares, [&](const Expr& total) { return 1 / sqrt(total / count + epsilon); }, "norm_scale");
}

void check_per_channel(const Tensor& parameter, const Tensor& x, std::string_view what) {
  check_rank(parameter, 1, what);
  check_float(parameter, what);
  require(parameter.shape()[0] == x.shape()[1], "{} has {} elements, but the input has {} channels", what,
          parameter.shape()[0], x.shape()[1]);
}

}  // namespace

// Three passes. The mean of squares less the squared mean cancels badly when the mean is large. And where the
// data is nearly flat, normalising magnifies the mean's last digits, so those are corrected first.
Moments moments(const Tensor& x, const Axes& axes, double epsilon) {
  check_float(x, "the input");
  const Tensor wide = widen(x);
  const auto deviation_from = [&](const Tensor& centre) {
    return [&](const Indices& at) { return wide(at) - read_broadcast(centre, x.shape(), at); };
  };
  const Tensor estimate = reduce_mean(wide, axes, true);
  const Tensor excess = reduce_over(x.shape(), axes, true, sum, deviation_from(estimate), "norm_excess");
  const Expr count = cast(wide.dtype(), reduced_count(x, axes));
  const auto corrected = [&](const Expr& rough, const Expr& rest) {
    // An infinite mean leaves no excess to speak of.
    return select(is_nan(rest), rough, rough + rest / count);
  };
  const Tensor mean = binary(estimate, excess, corrected, "mean");
  return {mean, inverse_root_mean_square(x, axes, epsilon, deviation_from(mean))};
}

Tensor normalize(const Tensor& x, const Moments& moments, const Tensor& scale, const Tensor& bias) {
  check_broadcasts_to(scale, x.shape(), "the scale");
  if (bias.defined()) check_broadcasts_to(bias, x.shape(), "the bias");
  const auto element = [&](const Indices& at) {
    const auto read = [&](const Tensor& t) {
      return cast(moments.mean.dtype(), read_broadcast(t, x.shape(), at));
    };
    const Expr scaled = (read(x) - read(moments.mean)) * read(moments.inverse_deviation) * read(scale);
    return cast(x.dtype(), bias.defined() ? scaled + read(bias) : scaled);
  };
  return compute(x.shape(), element, "normalize");
}

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, int64_t first_axis,
                  double epsilon) {
  const Axes axes = axes_from(resolve_axis(first_axis, x.rank()), x.rank());
  return normalize(x, moments(x, axes, epsilon), scale, bias);
}

Tensor group_norm(const Tensor& x, const Expr& groups, const Tensor& scale, const Tensor& bias,
                  double epsilon) {
  check_min_rank(x, 2, "the input");
  check_per_channel(scale, x, "the scale");
  check_per_channel(bias, x, "the bias");
  const Expr& channels = x.shape()[1];
  require((groups > 0) & (channels % groups == 0), "{} channels do not divide into {} groups", channels,
          groups);

  const Shape split = {groups, simplify(channels / groups)};
  const Tensor grouped = reshape(x, spliced(x.shape(), 1, 1, split));
  const Shape per_channel = spliced(Shape(x.rank() - 2, 1), 0, 0, split);
  const Moments per_group = moments(grouped, axes_from(2, grouped.rank()), epsilon);
  return reshape(normalize(grouped, per_group, reshape(scale, per_channel), reshape(bias, per_channel)),
                 x.shape());
}

Tensor inverse_rms(const Tensor& x, int64_t first_axis, double epsilon) {
  const Tensor wide = widen(x);
  const Axes axes = axes_from(resolve_axis(first_axis, x.rank()), x.rank());
  return inverse_root_mean_square(x, axes, epsilon, [&](const Indices& at) { return wide(at); });
}

Tensor rms_norm(const Tensor& x, const Tensor& scale, int64_t first_axis, double epsilon) {
  check_float(x, "the input");
  check_broadcasts_to(scale, x.shape(), "the scale");
  const Tensor factor = inverse_rms(x, first_axis, epsilon);
  const auto element = [&](const Indices& at) {
    const auto read = [&](const Tensor& t) { return cast(factor.dtype(), read_broadcast(t, x.shape(), at)); };
    return cast(scale.dtype(), read(x) * read(factor) * read(scale));
  };
  return compute(x.shape(), element, "rms_norm");
}

Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean,
                  const Tensor& variance, double epsilon) {
  check_min_rank(x, 2, "the input");
  check_float(x, "the input");
  check_per_channel(scale, x, "the scale");
  check_per_channel(bias, x, "the bias");
  check_per_channel(mean, x, "the mean");
  check_per_channel(variance, x, "the variance");

  const auto read = [&](const Tensor& t, const Indices& at) {
    return cast(accumulator_type(x.dtype()), t(at));
  };
  const auto factor_at = [&](const Indices& c) { return read(scale, c) / sqrt(read(variance, c) + epsilon); };
  const Tensor factor = compute(scale.shape(), factor_at, "scale", {"c"});
  // The mean goes first. Scaled and joined with the bias, a large one would cancel the digits of x.
  const auto element = [&](const Indices& at) {
    return cast(x.dtype(), (read(x, at) - read(mean, {at[1]})) * factor(at[1]) + read(bias, {at[1]}));
  };
  return compute(x.shape(), element, "batch_norm");
}

Tensor lp_normalize(const Tensor& x, int64_t p, int64_t axis) {
  check_float(x, "the input");
  const Tensor wide = widen(x);
  const auto divide_by = [](const Expr& v, const Expr& norm) { return select(norm == 0, 0, v / norm); };
  return cast(binary(wide, reduce_norm(wide, p, {axis}, true), divide_by, "normalize"), x.dtype());
}

Tensor local_response_norm(const Tensor& x, const ResponseNormOptions& options) {
  check_min_rank(x, 2, "the input");
  check_float(x, "the input");
  if (options.size < 1) fail("the size must be positive, but is {}", options.size);

  const Tensor wide = widen(x);
  std::vector<Padding> pads(x.rank());
  pads[1] = {(options.size - 1) / 2, options.size / 2};
  const Tensor squares = pad(power(wide, 2), pads);
  const Expr k = reduce_axis(options.size, "k");
  const auto neighbours = [&](const Indices& at) {
    return sum(squares(spliced(at, 1, 1, {at[1] + k})), {k});
  };
  const auto damp = [&](const Expr& v, const Expr& total) {
    return v / math::power(total * (options.alpha / static_cast<double>(options.size)) + options.bias,
                           options.beta);
  };
  return cast(binary(wide, compute(x.shape(), neighbours, "lrn_sum"), damp, "lrn"), x.dtype());
}

}  // namespace kiln::ops
