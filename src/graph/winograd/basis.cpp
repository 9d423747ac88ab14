// Toom and Cook's construction: a convolution is the transpose of a product of polynomials, which is
// evaluated at a few points and interpolated. The points come in pairs of opposite sign, which share their
// sums.
#include "graph/winograd/basis.h"

#include <cmath>
#include <numeric>

#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

using Line = WinogradBasis::Line;
/// Coefficients, from the constant upwards.
using Polynomial = std::vector<double>;

/// Beyond this, errors grow about tenfold with each further pair.
constexpr int64_t kMostPoints = 8;

/// The positive half of each set. They are exact in binary, and spread around 1 so that no power is far from
/// it.
std::vector<double> pairs_for(int64_t points) {
  switch ((points - 1) / 2) {
    case 0: return {};
    case 1: return {1};
    case 2: return {0.625, 1.5};
    default: return {0.5, 1, 2};
  }
}

Polynomial with_roots(const std::vector<double>& roots) {
  Polynomial product = {1};
  for (const double root : roots) {
    product.insert(product.begin(), 0);
    for (size_t i = 0; i + 1 < product.size(); ++i) product[i] -= root * product[i + 1];
  }
  return product;
}

/// The sum of `weights[i] * values[i]`, with no operation spent on a weight of 0 and no product on one of 1.
Expr dot(const std::vector<double>& weights, std::span<const Expr> values) {
  const size_t first = std::ranges::find(weights, 1.0) - weights.begin();
  Expr sum = first < weights.size() ? values[first] : Expr();
  for (size_t i = 0; i < weights.size(); ++i) {
    if (i == first || weights[i] == 0) continue;
    if (!sum.defined()) {
      sum = values[i] * weights[i];
    } else if (std::abs(weights[i]) == 1) {
      sum = weights[i] > 0 ? sum + values[i] : sum - values[i];
    } else {
      sum = fma(values[i], weights[i], sum);
    }
  }
  return sum;
}

/// A convolution of unit stride. Its points are each pair, then zero if there is room, and last infinity.
class Phase {
 public:
  Phase(int64_t outputs, int64_t taps) : outputs_(outputs), taps_(taps), pairs_(pairs_for(points())) {
    for (const double point : pairs_) append(finite_, std::vector{point, -point});
    if (points() % 2 == 0) finite_.push_back(0);
  }

  int64_t points() const { return outputs_ + taps_ - 1; }
  /// With one tap there is nothing to save, so nothing is transformed.
  bool is_plain() const { return taps_ == 1; }

  std::vector<std::vector<double>> filter_matrix() const {
    if (is_plain()) return {static_cast<size_t>(outputs_), {1.0}};
    std::vector<std::vector<double>> rows;
    for (const double point : finite_) {
      double scale = 1;
      for (const double other : finite_) scale *= other == point ? 1 : point - other;
      std::vector<double>& row = rows.emplace_back();
      for (int64_t tap = 0; tap < taps_; ++tap) row.push_back(std::pow(point, tap) / scale);
    }
    rows.emplace_back(taps_).back() = 1;
    return rows;
  }

  /// Each point weighs the inputs by the polynomial that vanishes at all the others.
  Line transform_input(const Line& inputs) const {
    if (is_plain()) return inputs;
    Line line;
    for (const double point : pairs_) {
      const Polynomial others = vanishing_except(point);
      const Line parts = {dot(others, std::span(inputs).subspan(1)), dot(others, inputs)};
      append(line, Line{dot({1, point}, parts), dot({1, -point}, parts)});
    }
    if (has_zero()) line.push_back(dot(vanishing_except(0), inputs));
    line.push_back(dot(with_roots(finite_), inputs));
    return line;
  }

  /// Output `i` weighs each product by the `i`th power of its point.
  Line transform_output(const Line& products) const {
    if (is_plain()) return products;
    Line line;
    for (int64_t i = 0; i < outputs_; ++i) {
      std::vector<double> weights = map(pairs_, [&](double point) { return std::pow(point, i); });
      Line terms;
      for (size_t pair = 0; pair < pairs_.size(); ++pair) {
        terms.push_back(dot({1, i % 2 == 0 ? 1.0 : -1.0}, std::span(products).subspan(2 * pair)));
      }
      if (has_zero() && i == 0) terms.push_back(products[finite_.size() - 1]);
      if (i == outputs_ - 1) terms.push_back(products.back());
      weights.resize(terms.size(), 1);
      line.push_back(dot(weights, terms));
    }
    return line;
  }

 private:
  bool has_zero() const { return finite_.size() % 2 == 1; }

  Polynomial vanishing_except(double size) const {
    return with_roots(filter(finite_, [&](double point) { return std::abs(point) != size; }));
  }

  int64_t outputs_;
  int64_t taps_;
  std::vector<double> pairs_;
  std::vector<double> finite_;
};

/// A strided convolution is the sum of `stride` plain ones, each over every `stride`th input and tap.
Phase phase_of(const WinogradBasis& basis, int64_t first) {
  return {basis.outputs, ceil_div(basis.taps - first, basis.stride)};
}

}  // namespace

bool WinogradBasis::is_accurate() const { return phase_of(*this, 0).points() <= kMostPoints; }

double WinogradBasis::amplification() const {
  const auto unit = [&](int64_t position) {
    Line line(points(), constant(DType::F64, 0));
    line[position] = constant(DType::F64, 1);
    return line;
  };
  const auto square = [](const Expr& number) { return std::pow(number->value().real(), 2); };
  const auto filters = filter_matrix();
  std::vector<Line> from_input;
  std::vector<Line> from_product;
  std::vector<double> filter_power;
  for (int64_t i = 0; i < points(); ++i) {
    from_input.push_back(transform_input(unit(i)));
    from_product.push_back(transform_output(unit(i)));
    filter_power.push_back(std::inner_product(filters[i].begin(), filters[i].end(), filters[i].begin(), 0.0));
  }
  // The roundings at different points are independent, so their squares add up.
  double largest = 0;
  for (const Line& input : from_input) {
    for (int64_t output = 0; output < outputs; ++output) {
      double power = 0;
      for (int64_t i = 0; i < points(); ++i) {
        power += square(input[i]) * filter_power[i] * square(from_product[i][output]);
      }
      largest = std::max(largest, power);
    }
  }
  return std::sqrt(largest);
}

std::vector<std::vector<double>> WinogradBasis::filter_matrix() const {
  std::vector<std::vector<double>> rows;
  for (int64_t first = 0; first < stride; ++first) {
    for (const std::vector<double>& own : phase_of(*this, first).filter_matrix()) {
      std::vector<double>& row = rows.emplace_back(taps);
      for (size_t i = 0; i < own.size(); ++i) row[first + i * stride] = own[i];
    }
  }
  return rows;
}

Line WinogradBasis::transform_input(const Line& inputs) const {
  Line line;
  for (int64_t first = 0; first < stride; ++first) {
    Line own;
    for (size_t i = first; i < inputs.size(); i += stride) own.push_back(inputs[i]);
    append(line, phase_of(*this, first).transform_input(own));
  }
  return line;
}

Line WinogradBasis::transform_output(const Line& products) const {
  Line sums(outputs);
  auto next = products.begin();
  for (int64_t first = 0; first < stride; ++first) {
    const Phase phase = phase_of(*this, first);
    const Line own = phase.transform_output({next, next + phase.points()});
    next += phase.points();
    for (int64_t i = 0; i < outputs; ++i) sums[i] = first == 0 ? own[i] : sums[i] + own[i];
  }
  return sums;
}

}  // namespace kiln
