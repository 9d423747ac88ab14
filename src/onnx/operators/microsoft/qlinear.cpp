// Each of these dequantises its operands, applies a float operator and quantises the result. They have no
// specification but ONNX Runtime's x86 kernels, so they round where those do: a result one level off would
// spread through the rest of a network.
#include "onnx/operators/microsoft/qlinear.h"

#include "onnx/operators/pooling.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/images/pool.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

Expr real(const Expr& x) { return cast(DType::F32, x); }

/// A tensor of levels, with the scale and the zero point that follow it among the inputs.
struct Operand {
  Operand(Node& node, size_t index)
      : levels(node.input(index)), quantization(read_per_tensor(node, index + 1, levels.dtype())) {}

  Tensor recentered() const { return ops::recenter(levels, quantization.zero_point); }
  Tensor values() const { return ops::dequantize(levels, quantization, DType::F32); }

  Tensor levels;
  ops::Quantization quantization;
};

Expr scale_of(const ops::Quantization& quantization) { return quantization.scale(Indices()); }
Expr zero_of(const ops::Quantization& quantization) { return real(quantization.zero_point(Indices())); }

/// A number that a formula needs for every element, computed once.
Expr once(const Expr& value, std::string name) {
  return compute({}, [&](const Indices&) { return value; }, std::move(name))(Indices());
}

/// Rounds halves to even and saturates. Unlike `ops::quantize`, it takes the zero point as added already.
Expr nearest_level(const Expr& value, const ops::Quantization& to) {
  return cast(to.zero_point.dtype(), round(value));
}

Tensor quantized(const Tensor& values, const ops::Quantization& to) {
  return ops::quantize(values, to, DType::F32);
}

/// Whether `a` is broadcast along the innermost axis that has several elements.
bool is_repeated_innermost(const Shape& a, const Shape& b) {
  for (size_t back = 1; back <= std::max(a.size(), b.size()); ++back) {
    const auto is_single = [&](const Shape& shape) {
      return back > shape.size() || is_int(shape[shape.size() - back], 1);
    };
    if (!is_single(a)) return false;
    if (!is_single(b)) return true;
  }
  return true;
}

Tensor import_add(Node& node) {
  Operand a(node, 0);
  Operand b(node, 3);
  const ops::Quantization to = read_per_tensor(node, 6, a.levels.dtype());
  // The operand that stays the same along a row is added first.
  if (is_repeated_innermost(a.levels.shape(), b.levels.shape())) std::swap(a, b);

  const Expr a_ratio = once(scale_of(a.quantization) / scale_of(to), "ratio");
  const Expr b_ratio = once(scale_of(b.quantization) / scale_of(to), "ratio");
  const Expr offset =
      once(zero_of(to) - fma(a_ratio, zero_of(a.quantization), b_ratio * zero_of(b.quantization)), "offset");
  const auto level = [&](const Expr& x, const Expr& y) {
    return nearest_level(fma(real(x), a_ratio, fma(real(y), b_ratio, offset)), to);
  };
  return ops::binary(a.levels, b.levels, level, node.stage_name());
}

Tensor import_multiply(Node& node) {
  const Operand a(node, 0);
  const Operand b(node, 3);
  ops::check_same_type({a.levels, b.levels});
  const ops::Quantization to = read_per_tensor(node, 6, a.levels.dtype());
  const Expr ratio = once(scale_of(a.quantization) * scale_of(b.quantization) / scale_of(to), "ratio");
  const auto level = [&](const Expr& x, const Expr& y) {
    return nearest_level(real(x * y) * ratio + zero_of(to), to);
  };
  return ops::binary(a.recentered(), b.recentered(), level, node.stage_name());
}

/// That of the result of an operator with one operand.
ops::Quantization read_result(Node& node) { return read_per_tensor(node, 3, node.input(0).dtype()); }

Tensor import_sigmoid(Node& node) {
  return quantized(ops::sigmoid(Operand(node, 0).values()), read_result(node));
}

Tensor import_leaky_relu(Node& node) {
  const double slope = node.real("alpha", 0.01F);
  const auto leak = [&](const Expr& x) { return select(x < 0, x * slope, x); };
  return quantized(ops::unary(Operand(node, 0).values(), leak, "leaky_relu"), read_result(node));
}

Tensor import_softmax(Node& node) {
  const Tensor x = Operand(node, 0).values();
  // As in Softmax before opset 13, the axes from `axis` on may make up one row.
  const bool joins_axes = node.required<int64_t>("opset") < 13;
  const int64_t axis = node.integer("axis", -1);
  const Tensor shares =
      joins_axes ? ops::reshape(ops::softmax(ops::flatten(x, ops::resolve_axis(axis, x.rank()))), x.shape())
                 : ops::softmax(x, axis);

  // A probability of 1 is a whole number of levels.
  const ops::Quantization to = read_result(node);
  const Expr whole = once(floor(1 / scale_of(to)), "levels");
  const auto level = [&](const Expr& share) { return nearest_level(round(share * whole) + zero_of(to), to); };
  return ops::unary(shares, level, node.stage_name());
}

Tensor import_concat(Node& node) {
  if (node.input_count() < 5 || node.input_count() % 3 != 2) {
    fail<MalformedModelError>("each part must come with a scale and a zero point, after those of the result");
  }
  const ops::Quantization to = read_per_tensor(node, 0, node.input(2).dtype());
  std::vector<Tensor> parts;
  for (size_t index = 2; index < node.input_count(); index += 3) {
    parts.push_back(quantized(Operand(node, index).values(), to));
  }
  return ops::concat(parts, node.required<int64_t>("axis"));
}

Tensor import_where(Node& node) {
  const Tensor chosen = ops::where(node.input(0), Operand(node, 1).values(), Operand(node, 4).values());
  return quantized(chosen, read_per_tensor(node, 7, node.input(1).dtype()));
}

/// The mean of each channel, from a sum of integers.
Tensor global_average(const Operand& x, const ops::Quantization& to) {
  const Tensor sums = ops::reduce_sum(x.recentered(), ops::axes_from(2, x.levels.rank()), true);
  const Expr cells = element_count(ops::spliced(x.levels.shape(), 0, 2, {}));
  const Expr ratio = once(scale_of(x.quantization) / (scale_of(to) * real(cells)), "ratio");
  const auto level = [&](const Expr& sum) {
    return nearest_level(round(real(sum) * ratio) + zero_of(to), to);
  };
  return ops::unary(sums, level, "global_average");
}

Tensor window_average(Node& node, const Operand& x, const ops::Quantization& to) {
  const ops::PoolOptions options = read_pool_options(node, x.levels);
  const bool count_padding = node.flag("count_include_pad");
  const auto is_unpadded = [](const ops::Padding& pad) {
    return is_int(pad.before, 0) && is_int(pad.after, 0);
  };
  const bool is_global =
      can_prove_equal(to_shape(options.kernel), ops::spliced(x.levels.shape(), 0, 2, {})) &&
      std::ranges::all_of(options.window.pads, is_unpadded);
  if (is_global) return global_average(x, to);

  // Unlike AveragePool, it counts as padding what the last window overhangs.
  const Tensor means =
      ops::avg_pool(x.values(), ops::with_overhang_as_padding(x.levels, options), count_padding);
  const auto level = [&](const Expr& mean) { return nearest_level(mean / scale_of(to) + zero_of(to), to); };
  return ops::unary(means, level, node.stage_name());
}

/// `average` sees the channels second, wherever the model has them.
OperatorImporter pool(Tensor (*average)(Node&, const Operand&, const ops::Quantization&)) {
  return [=](Node& node) {
    Operand x(node, 0);
    ops::check_min_rank(x.levels, 3, "the input");
    if (!node.flag("channels_last")) return average(node, x, read_result(node));
    const size_t last = x.levels.rank() - 1;
    x.levels = ops::move_axis(x.levels, last, 1);
    return ops::move_axis(average(node, x, read_result(node)), 1, last);
  };
}

}  // namespace

Tensor read_single(Node& node, size_t index) {
  const Expr value = node.scalar(index);
  return compute({}, [&](const Indices&) { return value; }, "single");
}

ops::Quantization read_per_tensor(Node& node, size_t index, DType levels) {
  if (levels != DType::U8 && levels != DType::I8) {
    fail("a quantised tensor must be int8 or uint8, but is {}", to_string(levels));
  }
  ops::check_float(node.input(index), "the scale");
  const Tensor zero_point =
      node.has_input(index + 1) ? read_single(node, index + 1) : ops::full({}, constant(levels, 0));
  if (zero_point.dtype() != levels) {
    fail("the zero point must be {}, but is {}", to_string(levels), to_string(zero_point.dtype()));
  }
  return {ops::cast(read_single(node, index), DType::F32), zero_point};
}

OperatorTable microsoft_qlinear_operators() {
  return {
      {"com.microsoft.QLinearAdd", import_add},
      {"com.microsoft.QLinearAveragePool", pool(window_average)},
      {"com.microsoft.QLinearConcat", import_concat},
      {"com.microsoft.QLinearGlobalAveragePool",
       pool([](Node&, const Operand& x, const ops::Quantization& to) { return global_average(x, to); })},
      {"com.microsoft.QLinearLeakyRelu", import_leaky_relu},
      {"com.microsoft.QLinearMul", import_multiply},
      {"com.microsoft.QLinearSigmoid", import_sigmoid},
      {"com.microsoft.QLinearSoftmax", import_softmax},
      {"com.microsoft.QLinearWhere", import_where},
  };
}

}  // namespace kiln::onnx
