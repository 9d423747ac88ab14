#include "support/compare.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "support/float_format.h"

namespace kiln {
namespace {

/// With an integer's sign extended.
int64_t bits_at(const Array& array, int64_t i) {
  const DType dtype = array.dtype();
  uint64_t bits = 0;
  std::memcpy(&bits, array.data() + i * size_of(dtype), size_of(dtype));
  if (dtype == DType::Bool) return bits != 0 ? 1 : 0;
  if (is_float(dtype)) return static_cast<int64_t>(bits);
  const int spare = 64 - traits(dtype).bits;
  return is_signed(dtype) ? static_cast<int64_t>(bits << spare) >> spare
                          : static_cast<int64_t>(bits << spare >> spare);
}

double real_at(const Array& array, int64_t i) {
  const int64_t bits = bits_at(array, i);
  if (array.dtype() == DType::F64) return std::bit_cast<double>(bits);
  if (array.dtype() == DType::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return float_format(array.dtype()).decode(static_cast<int32_t>(bits));
}

std::string text_at(const Array& array, int64_t i) {
  if (array.dtype() == DType::F64) return fmt::to_string(real_at(array, i));
  if (is_float(array.dtype())) return fmt::to_string(static_cast<float>(real_at(array, i)));
  const int64_t bits = bits_at(array, i);
  return is_signed(array.dtype()) ? fmt::to_string(bits) : fmt::to_string(static_cast<uint64_t>(bits));
}

std::vector<int64_t> indices_of(int64_t position, std::vector<int64_t> shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t extent = shape[axis];
    shape[axis] = position % extent;
    position /= extent;
  }
  return shape;
}

}  // namespace

std::optional<std::string> compare(const Array& actual, const Array& expected, double tolerance,
                                   TwoNaNs nans) {
  const DType dtype = expected.dtype();
  if (actual.dtype() != dtype) {
    return fmt::format("its type is {} instead of {}", to_string(actual.dtype()), to_string(dtype));
  }
  if (actual.shape() != expected.shape()) {
    return fmt::format("its shape is [{}] instead of [{}]", fmt::join(actual.shape(), ", "),
                       fmt::join(expected.shape(), ", "));
  }
  double largest = 0;
  for (int64_t i = 0; is_float(dtype) && i < expected.size(); ++i) {
    if (const double value = real_at(expected, i); std::isfinite(value))
      largest = std::max(largest, std::abs(value));
  }
  double worst = 0;
  const auto agrees = [&](int64_t i) {
    if (!is_float(dtype)) return bits_at(actual, i) == bits_at(expected, i);
    const double a = real_at(actual, i);
    const double b = real_at(expected, i);
    if (std::isnan(a) || std::isnan(b)) return nans == TwoNaNs::Agree && std::isnan(a) && std::isnan(b);
    if (a == b) return true;
    worst = std::max(worst, std::abs(a - b));
    return std::abs(a - b) <= tolerance * largest;
  };
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (!agrees(i) && count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;
  std::string text = fmt::format("{} of its {} elements differ; the first, at [{}], is {} instead of {}",
                                 count, expected.size(), fmt::join(indices_of(first, expected.shape()), ", "),
                                 text_at(actual, first), text_at(expected, first));
  if (worst > tolerance * largest) {
    text +=
        fmt::format("; the largest difference is {:.3g}, and {:.3g} is allowed", worst, tolerance * largest);
  }
  return text;
}

}  // namespace kiln
