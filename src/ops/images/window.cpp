#include "ops/images/window.h"

#include <limits>

#include "ops/check.h"
#include "ops/views/pad.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

// Of a step or a kernel, so that their product cannot overflow.
constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();

template <typename Item>
std::vector<Item> one_per_axis(const std::vector<Item>& items, size_t count, const Item& otherwise,
                               std::string_view what) {
  if (items.empty()) return std::vector<Item>(count, otherwise);
  if (items.size() != count) {
    fail("there are {} for {} spatial axes, but the input has {}", what, items.size(), count);
  }
  return items;
}

std::vector<int64_t> steps_per_axis(const std::vector<int64_t>& steps, size_t count, std::string_view what) {
  if (std::ranges::any_of(steps, [](int64_t step) { return step < 1 || step > kLargest; })) {
    fail("the {} [{}] must lie between 1 and {}", what, fmt::join(steps, ", "), kLargest);
  }
  return one_per_axis<int64_t>(steps, count, 1, what);
}

std::string spatial_name(size_t axis, size_t count) {
  return count <= 3 ? std::string(1, "dhw"[3 - count + axis]) : fmt::format("x{}", axis);
}

}  // namespace

Expr WindowAxis::window_count() const {
  const Expr padded = simplify(extent + pad.before + pad.after);
  const Expr count = simplify((padded - span()) / stride + 1);
  require(count >= 0, "the window spans {} cells along '{}', but the padded input has {}", span(), name,
          padded);
  return count;
}

WindowAxes window_axes(const Tensor& x, const Shape& kernel, const Window& window) {
  check_min_rank(x, 3, "the input");
  const size_t count = x.rank() - 2;
  if (kernel.size() != count) {
    fail("the kernel has {} spatial axes, but the input has {}", kernel.size(), count);
  }
  const auto strides = steps_per_axis(window.strides, count, "strides");
  const auto dilations = steps_per_axis(window.dilations, count, "dilations");
  const auto pads = one_per_axis(window.pads, count, Padding{}, "pads");

  WindowAxes axes;
  for (size_t i = 0; i < count; ++i) {
    require((kernel[i] > 0) & (kernel[i] <= kLargest), "the kernel {} is empty or too large", kernel);
    axes.push_back({spatial_name(i, count), x.shape()[2 + i], kernel[i], strides[i], dilations[i], pads[i]});
  }
  return axes;
}

std::vector<std::string> axis_names(std::vector<std::string> leading, const WindowAxes& axes) {
  return concatenated(std::move(leading), map(axes, &WindowAxis::name));
}

Tensor pad_image(const Tensor& x, const WindowAxes& axes, const Expr& value) {
  const auto pads = concatenated(std::vector<Padding>(2), map(axes, &WindowAxis::pad));
  return pad_with(x, pads, value, axis_names({"n", "c"}, axes));
}

std::vector<Expr> window_taps(const WindowAxes& axes) {
  return map(axes, [](const WindowAxis& axis) { return reduce_axis(axis.kernel, "k" + axis.name); });
}

Indices tap_position(const WindowAxes& axes, const Indices& output, const std::vector<Expr>& taps) {
  const size_t first = output.size() - axes.size();
  Indices position;
  for (size_t i = 0; i < axes.size(); ++i) {
    position.push_back(output[first + i] * axes[i].stride + taps[i] * axes[i].dilation);
  }
  return position;
}

}  // namespace kiln::ops
