#include <numbers>

#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/products/fourier.h"

namespace kiln::onnx {
namespace {

Expr read_count(Node& node, size_t index) { return simplify(cast(DType::I64, node.value(index))); }

DType read_output_type(Node& node) {
  return element_type(node.integer("output_datatype", traits(DType::F32).onnx_code));
}

int64_t read_signal_axis(Node& node) {
  if (node.opset() < 20) return node.integer("axis", 1);
  if (!node.has_input(2)) return -2;
  const Ints axis = node.ints(2);
  if (axis.size() != 1) fail("the axis must be one number, but is [{}]", fmt::join(axis, ", "));
  return axis.front();
}

Tensor import_dft(Node& node) {
  const Tensor x = node.input(0);
  const int64_t axis = read_signal_axis(node);
  const ops::FourierOptions options = {node.flag("inverse"), node.flag("onesided")};
  const Expr& given = x.shape()[ops::resolve_axis(axis, x.rank())];
  const Expr whole = options.inverse && options.onesided ? simplify(2 * (given - 1)) : given;
  return ops::dft(x, axis, node.has_input(1) ? read_count(node, 1) : whole, options, node.count_reader());
}

Tensor import_stft(Node& node) {
  const Tensor signal = node.input(0);
  const Tensor window = node.optional_input(2);
  ops::check_min_rank(signal, 2, "the signal");
  // PyTorch's exporters leave out the last axis of a real signal.
  const Tensor x =
      signal.rank() == 2 ? ops::reshape(signal, {signal.shape()[0], signal.shape()[1], 1}) : signal;
  ops::check_rank(x, 3, "the signal");
  const Expr& samples = x.shape()[1];
  const Expr step = read_count(node, 1);
  const Expr implied = window.defined() ? element_count(window.shape()) : samples;
  const Expr length = node.has_input(3) ? read_count(node, 3) : implied;
  ops::require(step > 0, "the step {} must be positive", step);
  ops::require(length <= samples, "a frame has {} samples, but the signal has {}", length, samples);

  const auto sample = [&](const Indices& at) { return x(at[0], at[1] * step + at[2], at[3]); };
  Tensor frames = ops::widen(
      compute({x.shape()[0], (samples - length) / step + 1, length, x.shape()[2]}, sample, "frames"));
  if (window.defined()) {
    ops::check_shape(window, {length}, "the window");
    frames = ops::multiply(frames, ops::reshape(ops::widen(window), {length, 1}));
  }
  return ops::cast(
      ops::dft(frames, 2, length, {.onesided = node.flag("onesided", true)}, node.count_reader()), x.dtype());
}

// The sum of `terms[k] * cos(k * angle)`, for an angle that goes once round the circle.
Tensor cosine_window(Node& node, const Reals& terms) {
  const Expr size = read_count(node, 0);
  ops::require(size >= 0, "the size {} is negative", size);
  const DType dtype = read_output_type(node);
  const DType real = ops::real_type(dtype);
  const Expr period = cast(real, node.flag("periodic", true) ? size : size - 1);
  const auto element = [&](const Indices& at) {
    const Expr angle = cast(real, at[0]) / period * (2 * std::numbers::pi);
    Expr value = constant(real, terms[0]);
    for (size_t k = 1; k < terms.size(); ++k) value = value + cos(angle * static_cast<double>(k)) * terms[k];
    return cast(dtype, value);
  };
  return compute({size}, element, node.stage_name());
}

Tensor import_hamming_window(Node& node) {
  if (node.opset() < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  return cosine_window(node, {node.real("alpha", 0.54), -node.real("beta", 0.46)});
}

// Triangles whose corners are evenly spaced in mels, that is, in the logarithm of 700 Hz more than the pitch.
Tensor import_mel_weights(Node& node) {
  const Expr bands = read_count(node, 0);
  const Expr length = read_count(node, 1);
  const auto real = [](const Expr& value) { return cast(DType::F64, value); };
  const Expr lowest = real(node.scalar(3)) + 700;
  const Expr highest = real(node.scalar(4)) + 700;
  const auto corner_bin = [&](const Indices& at) {
    const Expr hertz = lowest * pow(highest / lowest, real(at[0]) / real(bands + 2)) - 700;
    return floor(hertz * real(length + 1) / real(node.scalar(2)));
  };
  const Tensor corners = compute({bands + 2}, corner_bin, "corners");
  const auto weight = [&](const Indices& at) {
    const Expr bin = real(at[0]);
    const Expr peak = corners(at[1] + 1);
    const Expr foot = select(bin < peak, corners(at[1]), corners(at[1] + 2));
    const Expr slope = select(foot == peak, 0, max((bin - foot) / (peak - foot), 0));
    return cast(read_output_type(node), select(bin == peak, 1, slope));
  };
  return compute({length / 2 + 1, bands}, weight, "mel_weights");
}

}  // namespace

OperatorTable signal_operators() {
  return {
      {"BlackmanWindow", [](Node& node) { return cosine_window(node, {0.42, -0.5, 0.08}); }},
      {"DFT", import_dft},
      {"HammingWindow", import_hamming_window},
      {"HannWindow", [](Node& node) { return cosine_window(node, {0.5, -0.5}); }},
      {"MelWeightMatrix", import_mel_weights},
      {"STFT", import_stft},
  };
}

}  // namespace kiln::onnx
