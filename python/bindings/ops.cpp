#include "kiln/ops.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings/exprs.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

using Sizes = std::vector<int64_t>;
using Pads = std::vector<std::pair<Expr, Expr>>;

std::vector<ops::Padding> to_paddings(const Pads& pads) {
  return map(pads, [](const auto& ends) { return ops::Padding{ends.first, ends.second}; });
}

ops::PadMode parse_pad_mode(std::string_view name) {
  if (name == "constant") return ops::PadMode::Constant;
  if (name == "edge") return ops::PadMode::Edge;
  if (name == "reflect") return ops::PadMode::Reflect;
  if (name == "wrap") return ops::PadMode::Wrap;
  fail("'{}' is not a way to pad; choose from constant, edge, reflect, wrap", name);
}

Tensor elementwise(const std::vector<Tensor>& inputs, const nb::callable& value, const std::string& name) {
  const std::string role = fmt::format("the function of '{}'", name);
  const auto call = [&](const std::vector<Expr>& elements) {
    const std::vector<Expr> results = call_for_exprs(value, nb::cast(elements), role);
    if (results.size() != 1) fail("{} must return one value, not {}", role, results.size());
    return results[0];
  };
  return ops::elementwise(inputs, call, name);
}

template <auto convolve>
Tensor convolution(const Tensor& x, const Tensor& weight, const Sizes& strides, const Sizes& dilations,
                   const Pads& pads, int64_t groups, const std::string& layout,
                   const std::optional<std::string>& weight_layout, const std::optional<Expr>& channels) {
  return convolve(x, weight, {strides, dilations, to_paddings(pads)}, groups,
                  {layout, weight_layout.value_or(""), channels.value_or(Expr())});
}

template <auto pool, typename... Extra>
Tensor pooling(const Tensor& x, const Sizes& kernel, const Sizes& strides, const Sizes& dilations,
               const Pads& pads, bool ceil_mode, const std::string& layout, Extra... extra) {
  return pool(x, {kernel, {strides, dilations, to_paddings(pads)}, ceil_mode, layout}, extra...);
}

template <auto reduce>
Tensor reduction(const Tensor& x, const OneOrMore<int64_t>& axis, bool keep_dims) {
  return reduce(x, as_list(axis), keep_dims);
}

void add_elementwise(nb::module_& module) {
  module.def("elementwise", elementwise, "inputs"_a, "value"_a, "name"_a = "elementwise",
             "Calls `value` with one element of each input.");
  module.def("add", &ops::add, "a"_a, "b"_a, "a + b.");
  module.def("subtract", &ops::subtract, "a"_a, "b"_a, "a - b.");
  module.def("multiply", &ops::multiply, "a"_a, "b"_a, "a * b.");
  module.def("divide", &ops::divide, "a"_a, "b"_a, "a / b. Integers divide towards zero.");
  module.def("maximum", &ops::maximum, "a"_a, "b"_a, "The greater of each pair of elements.");
  module.def("minimum", &ops::minimum, "a"_a, "b"_a, "The lesser of each pair of elements.");
  module.def("where", &ops::where, "condition"_a, "if_true"_a, "if_false"_a,
             "Takes each element from one of two tensors.");
  module.def(
      "cast", [](const Tensor& x, nb::handle dtype) { return ops::cast(x, to_dtype(dtype)); }, "x"_a,
      "dtype"_a, "Converts each element, as kiln.cast does.");
  module.def("bias_add", &ops::bias_add, "x"_a, "bias"_a, "axis"_a = 1,
             "Adds the vector `bias` along `axis`.");
  module.def("relu", &ops::relu, "x"_a, "maximum(x, 0).");
  module.def("sigmoid", &ops::sigmoid, "x"_a, "1 / (1 + exp(-x)).");
  module.def("gelu", &ops::gelu, "x"_a, "approximate"_a = false,
             "GELU; with `approximate`, through tanh in place of erf.");
}

void add_views(nb::module_& module) {
  module.def("reshape", &ops::reshape, "x"_a, "shape"_a,
             "One extent may be -1, and takes what the others leave.");
  module.def("transpose", &ops::transpose, "x"_a, "order"_a, "Axis i of the result is axis order[i] of `x`.");
  module.def("broadcast_to", &ops::broadcast_to, "x"_a, "shape"_a,
             "Repeats `x` along new axes, and those of extent 1.");
  module.def("slice", &ops::slice, "x"_a, "axis"_a, "start"_a, "stop"_a, "step"_a = 1,
             "Python's start:stop:step along one axis.");
  module.def("concat", &ops::concat, "parts"_a, "axis"_a, "Joins tensors along an axis that they have.");
  module.def(
      "gather", &ops::gather, "x"_a, "indices"_a, "axis"_a = 0,
      "NumPy's take. A negative index counts from the end, and one that is still out of range is clamped.");
  module.def(
      "pad",
      [](const Tensor& x, const Pads& pads, std::string_view mode, const Expr& value) {
        return ops::pad(x, to_paddings(pads), parse_pad_mode(mode), value);
      },
      "x"_a, "pads"_a, "mode"_a = "constant", "value"_a = 0,
      "Adds (before, after) cells to each axis. `mode` is 'constant', 'edge', 'reflect' or 'wrap'.");
  module.def("pack", &ops::pack, "x"_a, "layout"_a,
             "From NCHW or OIHW to a layout such as 'NHWC4c' or 'OIHW4o'. Filler lanes are zero.");
  module.def(
      "unpack",
      [](const Tensor& x, std::string_view layout, const OneOrMore<Expr>& extents) {
        return ops::unpack(x, layout, as_list(extents));
      },
      "x"_a, "layout"_a, "extents"_a = nb::tuple(),
      "Undoes `pack`. `extents` is the true extent of each axis that is cut; without it, the filler stays.");
}

void add_contractions_and_windows(nb::module_& module) {
  module.def("matmul", &ops::matmul, "a"_a, "b"_a, "NumPy's matmul.");
  const auto add_window = [&](const char* name, auto function, const char* operand, const auto&... rest) {
    module.def(name, function, "x"_a, nb::arg(operand), nb::kw_only(), "strides"_a = nb::tuple(),
               "dilations"_a = nb::tuple(), "pads"_a = nb::tuple(), rest...);
  };
  add_window("conv", convolution<ops::conv>, "weight", "groups"_a = 1, "layout"_a = "NCHW",
             "weight_layout"_a = nb::none(), "channels"_a = nb::none(),
             "A convolution. `weight` is [output channels, input channels / groups, kernel...].");
  add_window("conv_transpose", convolution<ops::conv_transpose>, "weight", "groups"_a = 1,
             "layout"_a = "NCHW", "weight_layout"_a = nb::none(), "channels"_a = nb::none(),
             "The gradient of `conv`. `weight` is [input channels, output channels / groups, kernel...].");
  add_window(
      "max_pool", pooling<ops::max_pool>, "kernel", "ceil_mode"_a = false, "layout"_a = "NCHW",
      "The greatest value in each window. `ceil_mode` keeps a last window that overhangs the padding.");
  add_window("avg_pool", pooling<ops::avg_pool, bool>, "kernel", "ceil_mode"_a = false, "layout"_a = "NCHW",
             "count_padding"_a = false,
             "The mean of each window. With `count_padding`, padded cells count as zeros.");
}

void add_reductions(nb::module_& module) {
  const auto add = [&](const char* name, auto function, const char* doc) {
    module.def(name, function, "x"_a, "axis"_a, "keep_dims"_a = false, doc);
  };
  add("reduce_sum", reduction<ops::reduce_sum>, "The sum over one axis, or a list of them.");
  add("reduce_mean", reduction<ops::reduce_mean>, "The mean over one axis, or a list of them.");
  add("reduce_prod", reduction<ops::reduce_prod>, "The product over one axis, or a list of them.");
  add("reduce_max", reduction<ops::reduce_max>, "The greatest value over one axis, or a list of them.");
  add("reduce_min", reduction<ops::reduce_min>, "The least value over one axis, or a list of them.");
  add("argmax", &ops::argmax, "The first position of the greatest value, as int64.");
  add("argmin", &ops::argmin, "The first position of the least value, as int64.");
  module.def("cumsum", &ops::cumsum, "x"_a, "axis"_a, "Running sums along `axis`.");
}

void add_normalizations(nb::module_& module) {
  module.def("softmax", &ops::softmax, "x"_a, "axis"_a = -1, "exp(x), scaled to add up to 1 along `axis`.");
  module.def("log_softmax", &ops::log_softmax, "x"_a, "axis"_a = -1, "The logarithm of `softmax`.");
  module.def(
      "layer_norm",
      [](const Tensor& x, const Tensor& scale, const std::optional<Tensor>& bias, int64_t first_axis,
         double epsilon) { return ops::layer_norm(x, scale, bias.value_or(Tensor()), first_axis, epsilon); },
      "x"_a, "scale"_a, "bias"_a = nb::none(), "first_axis"_a = -1, "epsilon"_a = 1e-5,
      "Normalises over the axes from `first_axis` on. `scale` and `bias` broadcast to `x`.");
  module.def("batch_norm", &ops::batch_norm, "x"_a, "scale"_a, "bias"_a, "mean"_a, "variance"_a,
             "epsilon"_a = 1e-5,
             "For inference. Each parameter is a vector with an element for each channel, which is axis 1.");
}

}  // namespace

void bind_ops(nb::module_& module) {
  // The operators go straight into kiln.ops, which python/kiln/ops.pyi declares.
  module.def(
      "add_operators",
      [](nb::module_ to) {
        add_elementwise(to);
        add_views(to);
        add_contractions_and_windows(to);
        add_reductions(to);
        add_normalizations(to);
      },
      "to"_a);
}

}  // namespace kiln::python
