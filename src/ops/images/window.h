#pragma once

#include <string>
#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

/// A window along one spatial axis of an image, with the defaults filled in.
struct WindowAxis {
  /// "d", "h" or "w".
  std::string name;
  /// Of the input, without its padding.
  Expr extent;
  Expr kernel;
  int64_t stride = 1;
  int64_t dilation = 1;
  Padding pad;

  /// From the window's first cell to its last, both included.
  Expr span() const { return (kernel - 1) * dilation + 1; }

  /// How many windows fit the padded input.
  Expr window_count() const;
};

using WindowAxes = std::vector<WindowAxis>;

/// Checks the window against the image `x`.
WindowAxes window_axes(const Tensor& x, const Shape& kernel, const Window& window);

/// `leading`, and then the names of the spatial axes.
std::vector<std::string> axis_names(std::vector<std::string> leading, const WindowAxes& axes);

Tensor pad_image(const Tensor& x, const WindowAxes& axes, const Expr& value);

/// Reduction axes that run over the cells of a window.
std::vector<Expr> window_taps(const WindowAxes& axes);

/// Where in the padded image a tap falls, for the window that the last of `output` name.
Indices tap_position(const WindowAxes& axes, const Indices& output, const std::vector<Expr>& taps);

}  // namespace kiln::ops
