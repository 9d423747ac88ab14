// ONNX Runtime's products of 8-bit operands. They add up in int32 and are scaled afterwards. The LSTM is
// written as a float one over dequantised factors, and a later pass takes its products in integers.
#include "onnx/operators.h"
#include "onnx/operators/microsoft/qlinear.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/recurrent.h"
#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/quantized/quantize.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

/// An optional scale or zero point: one value, a vector along the columns, or anything else that broadcasts.
Tensor read_parameter(Node& node, size_t index) {
  Tensor given = node.optional_input(index);
  return given.defined() && is_int(element_count(given.shape()), 1) ? ops::reshape(given, {}) : given;
}

Tensor read_scale(Node& node, size_t index) {
  ops::check_float(node.input(index), "the scale");
  return ops::cast(read_parameter(node, index), DType::F32);
}

Tensor scaled(const Tensor& sums, const Tensor& first_scale, const Tensor& second_scale) {
  const Tensor scale = ops::multiply(first_scale, second_scale);
  ops::check_broadcasts_to(scale, sums.shape(), "the scale");
  return ops::multiply(ops::cast(sums, DType::F32), scale);
}

Tensor with_bias(Node& node, size_t index, const Tensor& product) {
  return node.has_input(index) ? ops::bias_add(product, ops::widen(node.input(index)), -1) : product;
}

// ONNX Runtime's optimiser may give the two scales in either order, so a vector is for the columns in both.
Tensor import_matmul_to_float(Node& node) {
  const Tensor a = ops::recenter(node.input(0), node.has_input(4) ? read_single(node, 4) : Tensor());
  const Tensor b = ops::recenter(node.input(1), read_parameter(node, 5));
  const Tensor product = scaled(ops::matmul(a, b), read_scale(node, 2), read_scale(node, 3));
  return ops::cast(with_bias(node, 6, product), node.input(2).dtype());
}

Tensor import_dynamic_matmul(Node& node) {
  const Tensor x = ops::cast(node.input(0), DType::F32);
  const ops::Quantization fitted = ops::fit_quantization(x);
  const Tensor a = ops::recenter(ops::quantize(x, fitted, DType::F32), fitted.zero_point);
  const Tensor b = ops::recenter(node.input(1), read_parameter(node, 3));
  const Tensor product = scaled(ops::matmul(a, b), fitted.scale, read_scale(node, 2));
  return ops::cast(with_bias(node, 4, product), node.input(0).dtype());
}

Tensor import_gemm(Node& node) {
  const auto matrix = [&](size_t index, std::string_view name) {
    ops::check_rank(node.input(index), 2, name);
    const bool is_transposed = node.flag(fmt::format("trans{}", name));
    return is_transposed ? ops::transpose(node.input(index), {1, 0}) : node.input(index);
  };
  const ops::Quantization from = read_per_tensor(node, 1, node.input(0).dtype());
  Tensor sums = ops::matmul(ops::recenter(matrix(0, "A"), from.zero_point),
                            ops::recenter(matrix(3, "B"), read_parameter(node, 5)));
  if (node.has_input(6)) {
    ops::check_broadcasts_to(node.input(6), sums.shape(), "C");
    sums = ops::add(sums, node.input(6));
  }

  // C is in the units of the sums, so alpha scales it too.
  const double alpha = node.real("alpha", 1);
  const Tensor a_scale = ops::unary(from.scale, [&](const Expr& scale) { return scale * alpha; }, "scale");
  if (node.has_input(7) != node.has_input(8)) {
    fail<UnsupportedError>("y_scale and y_zero_point must both be given, or neither for a float result");
  }
  if (!node.has_input(7)) return scaled(sums, a_scale, read_scale(node, 4));
  return ops::requantize(sums, a_scale, read_scale(node, 4), read_per_tensor(node, 7, node.input(8).dtype()));
}

/// From [directions, inputs, units] to the floats of ONNX's LSTM, which are [directions, units, inputs].
Tensor lstm_weights(Node& node, size_t index, size_t scale_index, std::string_view name) {
  const Tensor levels = node.input(index);
  ops::check_rank(levels, 3, name);
  const auto parameter = [&](size_t position, std::string_view role) {
    const Tensor given = node.input(position);
    const Expr& directions = levels.shape()[0];
    const bool is_per_unit = given.rank() > 1;
    ops::check_shape(given, is_per_unit ? Shape{directions, levels.shape()[2]} : Shape{directions},
                     fmt::format("{}_{}", name, role));
    return ops::unsqueeze(given, is_per_unit ? ops::Axes{1} : ops::Axes{1, 2});
  };
  const ops::Quantization from = {parameter(scale_index, "scale"), parameter(scale_index + 1, "zero_point")};
  return ops::transpose(ops::dequantize(levels, from, node.input(0).dtype()), {0, 2, 1});
}

/// The nearest values that DynamicQuantizeLinear can stand for.
Tensor round_to_own_levels(const Tensor& x) {
  const ops::Quantization fitted = ops::fit_quantization(x);
  return ops::dequantize(ops::quantize(x, fitted, x.dtype()), fitted, x.dtype());
}

Outputs import_dynamic_lstm(Node& node) {
  return import_lstm(node,
                     {lstm_weights(node, 1, 8, "W"), lstm_weights(node, 2, 10, "R"), round_to_own_levels});
}

}  // namespace

OperatorTable microsoft_integer_operators() {
  OperatorTable table = {
      {"com.microsoft.DequantizeLinear", import_dequantize},
      {"com.microsoft.DynamicQuantizeLSTM", import_dynamic_lstm},
      {"com.microsoft.DynamicQuantizeMatMul", import_dynamic_matmul},
      {"com.microsoft.MatMulIntegerToFloat", import_matmul_to_float},
      {"com.microsoft.QGemm", import_gemm},
      {"com.microsoft.QuantizeLinear", import_quantize},
  };
  table.merge(microsoft_qlinear_operators());
  return table;
}

}  // namespace kiln::onnx
