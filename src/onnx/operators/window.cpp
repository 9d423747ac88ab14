#include "ops/images/window.h"

#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "onnx/operators/convolve.h"
#include "onnx/operators/pooling.h"
#include "ops/check.h"
#include "ops/images/conv.h"
#include "ops/images/pool.h"
#include "ops/images/sample.h"
#include "ops/indexing/scatter.h"
#include "ops/reductions/reduce.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

enum class AutoPad : uint8_t { Explicit, Valid, SameUpper, SameLower };

AutoPad read_auto_pad(Node& node) {
  using enum AutoPad;
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", Explicit},
                                           {"", Explicit},
                                           {"VALID", Valid},
                                           {"SAME_UPPER", SameUpper},
                                           {"SAME_LOWER", SameLower}});
}

bool is_same(AutoPad mode) { return mode == AutoPad::SameUpper || mode == AutoPad::SameLower; }

// The odd cell goes to the end only for SAME_UPPER.
ops::Padding share_out(const Expr& total, AutoPad mode) {
  const Expr half = simplify(total / 2);
  const Expr rest = simplify(total - half);
  return mode == AutoPad::SameUpper ? ops::Padding{half, rest} : ops::Padding{rest, half};
}

// The bound keeps the arithmetic of extents from wrapping.
Ints read_cell_counts(Node& node, std::string_view name) {
  Ints counts = node.list(name);
  if (std::ranges::any_of(counts, [](int64_t count) { return count < 0; })) {
    fail("the {} [{}] must not be negative", name, fmt::join(counts, ", "));
  }
  if (std::ranges::any_of(counts, [](int64_t count) { return count > Node::kLargestSize; })) {
    fail("the {} [{}] must not exceed {}", name, fmt::join(counts, ", "), Node::kLargestSize);
  }
  return counts;
}

// With the explicit pads, which auto_pad overrides.
ops::Window declared_window(Node& node) {
  ops::Window window = {node.list("strides"), node.list("dilations")};
  const Ints pads = read_cell_counts(node, "pads");
  if (pads.size() % 2 != 0) fail("the pads [{}] must come in pairs", fmt::join(pads, ", "));
  if (read_auto_pad(node) != AutoPad::Explicit) return window;
  for (size_t i = 0; i < pads.size() / 2; ++i) window.pads.push_back({pads[i], pads[pads.size() / 2 + i]});
  return window;
}

ops::Window read_window(Node& node, const Tensor& x, const Shape& kernel) {
  ops::Window window = declared_window(node);
  if (const AutoPad mode = read_auto_pad(node); is_same(mode)) {
    window.pads = map(ops::window_axes(x, kernel, window), [&](const ops::WindowAxis& axis) {
      const Expr last_start = (ceil_div(axis.extent, axis.stride) - 1) * axis.stride;
      return share_out(max(last_start + axis.span() - axis.extent, 0), mode);
    });
  }
  return window;
}

Shape kernel_of(Node& node, const Tensor& weight) {
  ops::check_min_rank(weight, 3, "the weight");
  const Shape kernel(weight.shape().begin() + 2, weight.shape().end());
  if (const auto declared = node.find<Ints>("kernel_shape")) {
    Expr agrees = declared->size() == kernel.size();
    for (size_t i = 0; i < std::min(declared->size(), kernel.size()); ++i) {
      agrees = agrees & (kernel[i] == (*declared)[i]);
    }
    ops::require(agrees, "kernel_shape is {}, but the weight's kernel is {}", to_shape(*declared), kernel);
  }
  return kernel;
}

Tensor with_bias(Node& node, const Tensor& result) {
  return node.has_input(2) ? ops::bias_add(result, node.input(2)) : result;
}

Tensor import_conv(Node& node) { return with_bias(node, convolve(node, node.input(0), node.input(1))); }

Ints per_spatial_axis(Node& node, std::string_view name, size_t count) {
  Ints values = read_cell_counts(node, name);
  if (!values.empty() && values.size() != count) {
    fail("{} has {} entries, but the input has {} spatial axes", name, values.size(), count);
  }
  return values;
}

Tensor import_conv_transpose(Node& node) {
  ops::Window window = declared_window(node);
  const ops::WindowAxes axes = ops::window_axes(node.input(0), kernel_of(node, node.input(1)), window);
  const AutoPad mode = read_auto_pad(node);
  const Ints output_padding = per_spatial_axis(node, "output_padding", axes.size());
  const Ints output_shape = per_spatial_axis(node, "output_shape", axes.size());

  window.pads.clear();
  for (size_t i = 0; i < axes.size(); ++i) {
    const ops::WindowAxis& axis = axes[i];
    const int64_t extra = output_padding.empty() ? 0 : output_padding[i];
    ops::Padding pad = axis.pad;
    if (!output_shape.empty() || is_same(mode)) {
      const Expr wanted = output_shape.empty() ? axis.extent * axis.stride : output_shape[i];
      const Expr excess = (axis.extent - 1) * axis.stride + axis.span() + extra - wanted;
      // An output that falls short grows at its end.
      pad = share_out(max(excess, 0), mode);
      pad.after = pad.after + min(excess, 0);
    }
    window.pads.push_back({pad.before, simplify(pad.after - extra)});
  }
  return with_bias(node, ops::conv_transpose(node.input(0), node.input(1), window, node.integer("group", 1)));
}

Outputs import_max_pool(Node& node) {
  const ops::PoolOptions options = read_pool_options(node, node.input(0));
  const bool column_major = node.flag("storage_order");
  const Tensor maxima = ops::max_pool(node.input(0), options);
  if (!node.has_output(1)) return maxima;
  return {maxima, ops::max_pool_positions(node.input(0), maxima, options, column_major)};
}

Tensor import_average_pool(Node& node) {
  const ops::PoolOptions options = read_pool_options(node, node.input(0));
  const bool count_padding = node.flag("count_include_pad");
  const bool is_dilated =
      std::ranges::any_of(options.window.dilations, [](int64_t step) { return step > 1; });
  // With dilations, ONNX's own case counts the cells that the last window overhangs.
  const bool counts_overhang = count_padding && is_dilated;
  const Tensor x = node.input(0);
  return ops::avg_pool(x, counts_overhang ? ops::with_overhang_as_padding(x, options) : options,
                       count_padding);
}

Tensor import_max_unpool(Node& node) {
  const Tensor x = node.input(0);
  const auto axes = ops::window_axes(x, to_shape(node.required<Ints>("kernel_shape")), declared_window(node));
  const auto unpooled = [](const ops::WindowAxis& axis) {
    return simplify((axis.extent - 1) * axis.stride + axis.span() - axis.pad.before - axis.pad.after);
  };
  const Shape shape =
      node.has_input(2) ? node.extents(2) : concatenated({x.shape()[0], x.shape()[1]}, map(axes, unpooled));
  if (shape.size() != x.rank()) fail("the output shape {} must have {} axes", describe(shape), x.rank());
  Tensor result = ops::max_unpool(x, node.input(1), shape);
  check_range(node, node.input(1), 0, simplify(element_count(shape) - 1), "the index");
  return result;
}

Tensor import_col2im(Node& node) {
  return ops::col2im(node.input(0), node.extents(1), node.extents(2), declared_window(node));
}

Tensor import_deform_conv(Node& node) {
  const ops::Window window = read_window(node, node.input(0), kernel_of(node, node.input(1)));
  const ops::Deformation deformation = {node.input(2), node.optional_input(4),
                                        node.integer("offset_group", 1)};
  const Tensor result =
      ops::deform_conv(node.input(0), node.input(1), deformation, window, node.integer("group", 1));
  return node.has_input(3) ? ops::bias_add(result, node.input(3)) : result;
}

Tensor import_lp_pool(Node& node) {
  return ops::lp_pool(node.input(0), read_pool_options(node, node.input(0)), node.integer("p", 2));
}

ops::Axes spatial_axes(Node& node) {
  ops::check_min_rank(node.input(0), 2, "the input");
  return ops::axes_from(2, node.input(0).rank());
}

Tensor import_global_lp_pool(Node& node) {
  return ops::reduce_norm(node.input(0), node.integer("p", 2), spatial_axes(node), true);
}

}  // namespace

Tensor convolve(Node& node, const Tensor& x, const Tensor& weight) {
  return ops::conv(x, weight, read_window(node, x, kernel_of(node, weight)), node.integer("group", 1));
}

ops::PoolOptions read_pool_options(Node& node, const Tensor& x) {
  const auto kernel = node.required<Ints>("kernel_shape");
  // auto_pad settles the number of windows by itself.
  const bool ceil_mode = node.flag("ceil_mode") && read_auto_pad(node) == AutoPad::Explicit;
  return {kernel, read_window(node, x, to_shape(kernel)), ceil_mode};
}

OperatorTable window_operators() {
  return {
      {"AveragePool", import_average_pool},
      {"Col2Im", import_col2im},
      {"Conv", import_conv},
      {"ConvTranspose", import_conv_transpose},
      {"DeformConv", import_deform_conv},
      {"GlobalAveragePool",
       [](Node& node) { return ops::reduce_mean(node.input(0), spatial_axes(node), true); }},
      {"GlobalLpPool", import_global_lp_pool},
      {"GlobalMaxPool", [](Node& node) { return ops::reduce_max(node.input(0), spatial_axes(node), true); }},
      {"LpPool", import_lp_pool},
      {"MaxPool", import_max_pool},
      {"MaxUnpool", import_max_unpool},
  };
}

}  // namespace kiln::onnx
