#include "onnx/input_values.h"

#include "ir/scalar.h"
#include "support/error.h"
#include "support/integer.h"

namespace kiln::onnx {
namespace {

std::vector<int64_t> conform_shape(const Array& value, const ValueInfo& input) {
  if (!input.shape || value.shape().size() > 1) return value.shape();
  std::vector<int64_t> declared;
  for (const Dimension& dimension : *input.shape) declared.push_back(dimension.value.value_or(-1));
  if (declared.size() == 1 && declared[0] < 0) return {value.size()};
  const bool is_fixed = std::ranges::all_of(declared, [](int64_t extent) { return extent >= 0; });
  return is_fixed && checked_product(declared) == value.size() ? declared : value.shape();
}

}  // namespace

Array conform_value(const Array& value, const ValueInfo& input, DType dtype) {
  if (value.cuda_device()) fail("the value of input '{}' must be in host memory", input.name);
  const DType from = value.dtype();
  Array result(dtype, conform_shape(value, input));
  for (int64_t i = 0; i < value.size(); ++i) {
    const Scalar given = read_scalar(from, value.data() + i * size_of(from));
    const Scalar converted = convert(given, from, dtype);
    const bool is_kept =
        convert(converted, dtype, DType::F64).real() == convert(given, from, DType::F64).real();
    if (!is_float(dtype) && !is_kept) {
      fail("input '{}' is {}, so it cannot have the value {}", input.name, to_string(dtype),
           convert(given, from, DType::F64).real());
    }
    write_scalar(dtype, result.data() + i * size_of(dtype), converted);
  }
  return result;
}

}  // namespace kiln::onnx
