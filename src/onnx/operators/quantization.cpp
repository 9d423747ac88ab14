#include "onnx/operators/quantization.h"

#include "onnx/operators.h"
#include "onnx/operators/convolve.h"
#include "ops/check.h"
#include "ops/quantized/bit_packing.h"
#include "ops/quantized/gguf.h"
#include "ops/quantized/quantize.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

// The scale and zero point of QuantizeLinear and DequantizeLinear.
ops::Quantization read_quantization(Node& node, DType levels) {
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  const Tensor zero_point = node.has_input(2) ? node.input(2) : ops::full({}, constant(levels, 0));
  if (zero_point.dtype() != levels) {
    fail("the zero point must be {}, but is {}", to_string(levels), to_string(zero_point.dtype()));
  }
  return {ops::align_parameter(node.input(1), node.input(0), axis, block, "the scale"),
          ops::align_parameter(zero_point, node.input(0), axis, block, "the zero point")};
}

Outputs import_dynamic_quantize(Node& node) {
  const Tensor x = node.input(0);
  const ops::Quantization fitted = ops::fit_quantization(x);
  return {ops::quantize(x, fitted, x.dtype()), fitted.scale, fitted.zero_point};
}

// An input that, if it is a vector, runs along `axis` of `x`. One of higher rank broadcasts as it is.
Tensor parameter(Node& node, size_t index, const Tensor& x, int64_t axis) {
  const Tensor given = node.optional_input(index);
  if (!given.defined() || given.rank() > 1) return given;
  return ops::align_parameter(given, x, axis, 0, fmt::format("input {}", index));
}

constexpr int64_t kRows = -2;
constexpr int64_t kColumns = -1;
constexpr int64_t kFilters = 0;
constexpr int64_t kChannels = 1;

Tensor recentered(Node& node, size_t index, size_t zero_point, int64_t axis) {
  return ops::recenter(node.input(index), parameter(node, zero_point, node.input(index), axis));
}

// The QLinear operators give each of their two operands, and then their result, a scale and a zero point.
Tensor requantized(Node& node, const Tensor& sums, int64_t first_axis, int64_t second_axis) {
  const ops::Quantization to = {node.input(6), node.input(7)};
  return ops::requantize(sums, parameter(node, 1, sums, first_axis), parameter(node, 4, sums, second_axis),
                         to);
}

Tensor import_integer_matmul(Node& node) {
  return ops::matmul(recentered(node, 0, 2, kRows), recentered(node, 1, 3, kColumns));
}

Tensor import_quantized_matmul(Node& node) {
  const Tensor sums = ops::matmul(recentered(node, 0, 2, kRows), recentered(node, 3, 5, kColumns));
  return requantized(node, sums, kRows, kColumns);
}

Tensor import_integer_conv(Node& node) {
  return convolve(node, recentered(node, 0, 2, kChannels), recentered(node, 1, 3, kFilters));
}

Tensor import_quantized_conv(Node& node) {
  const Tensor sums = convolve(node, recentered(node, 0, 2, kChannels), recentered(node, 3, 5, kFilters));
  return requantized(node, node.has_input(8) ? ops::bias_add(sums, node.input(8)) : sums, kChannels,
                     kChannels);
}

ops::Packing read_packing(Node& node) {
  const int64_t axis = node.integer("axis", -1);
  const auto bits = node.find<int64_t>("bits");
  if (!bits) return {axis, node.required<int64_t>("radix"), node.required<int64_t>("group_size")};
  if (*bits < 1 || *bits > 8) fail("a code has from 1 to 8 bits, not {}", *bits);
  return {axis, int64_t{1} << *bits};
}

Tensor import_pack(Node& node) {
  return ops::pack_bits(node.input(0), read_packing(node), node.type("output_type", DType::U8));
}

Tensor import_unpack(Node& node) {
  return ops::unpack_bits(node.input(0), read_packing(node), cast(DType::I64, node.value(1)));
}

Tensor import_dequantize_packed(Node& node) {
  const Tensor values = ops::decode_gguf(node.input(0), node.required<std::string_view>("format"),
                                         to_shape(node.required<Ints>("shape")));
  return ops::cast(values, node.type("output_dtype", DType::F32));
}

}  // namespace

Tensor import_quantize(Node& node) {
  const DType levels = node.type("output_dtype", node.has_input(2) ? node.input(2).dtype() : DType::U8);
  return ops::quantize(node.input(0), read_quantization(node, levels),
                       node.type("precision", node.input(1).dtype()), node.flag("saturate", true));
}

Tensor import_dequantize(Node& node) {
  const Tensor x = node.input(0);
  return ops::dequantize(x, read_quantization(node, x.dtype()),
                         node.type("output_dtype", node.input(1).dtype()));
}

OperatorTable quantization_operators() {
  return {
      {"ConvInteger", import_integer_conv},
      {"DequantizeLinear", import_dequantize},
      {"DequantizePacked", import_dequantize_packed},
      {"DynamicQuantizeLinear", import_dynamic_quantize},
      {"MatMulInteger", import_integer_matmul},
      {"Pack", import_pack},
      {"QLinearConv", import_quantized_conv},
      {"QLinearMatMul", import_quantized_matmul},
      {"QuantizeLinear", import_quantize},
      {"Unpack", import_unpack},
  };
}

}  // namespace kiln::onnx
