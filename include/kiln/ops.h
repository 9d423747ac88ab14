#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/tensor.h"

/// The operator library: functions from tensors to tensors, each written with `compute`.
///
/// A negative axis counts from the end. Extents may be symbolic, provided that what an operator needs
/// of them follows from their ranges. Operators that add up float16 values work in float32.
namespace kiln::ops {

using Axes = std::vector<int64_t>;

// Elementwise operators. Operands broadcast as in NumPy, but no type is promoted.

/// Applies `value` to one element of each input.
Tensor elementwise(const std::vector<Tensor>& inputs,
                   const std::function<Expr(const std::vector<Expr>&)>& value,
                   std::string name = "elementwise");

Tensor add(const Tensor& a, const Tensor& b);
Tensor subtract(const Tensor& a, const Tensor& b);
Tensor multiply(const Tensor& a, const Tensor& b);
/// Integers divide towards zero.
Tensor divide(const Tensor& a, const Tensor& b);
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false);
Tensor cast(const Tensor& x, DType dtype);

/// Adds the vector `bias` along `axis`.
Tensor bias_add(const Tensor& x, const Tensor& bias, int64_t axis = 1);

Tensor relu(const Tensor& x);
Tensor sigmoid(const Tensor& x);
/// With `approximate`, the form that uses tanh in place of erf.
Tensor gelu(const Tensor& x, bool approximate = false);

// Views, and other operators that only move elements.

/// One extent may be -1, and takes what the others leave.
Tensor reshape(const Tensor& x, const Shape& shape);

/// Axis `i` of the result is axis `order[i]` of `x`.
Tensor transpose(const Tensor& x, const Axes& order);

Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// Python's `start:stop:step` along one axis: a negative bound counts from the end, and bounds are clamped.
Tensor slice(const Tensor& x, int64_t axis, const Expr& start, const Expr& stop, int64_t step = 1);

Tensor concat(const std::vector<Tensor>& parts, int64_t axis);

/// NumPy's `take`. A negative index counts from the end, and one that is still out of range is clamped,
/// so that no data can cause a stray access.
Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis = 0);

/// The cells that are added at each end of an axis. A negative amount removes cells.
struct Padding {
  Expr before = 0;
  Expr after = 0;
};

enum class PadMode : uint8_t { Constant, Edge, Reflect, Wrap };

/// `pads` has an entry for each axis. `value` fills the new cells in Constant mode.
Tensor pad(const Tensor& x, const std::vector<Padding>& pads, PadMode mode = PadMode::Constant,
           const Expr& value = 0);

// Layouts. A name orders the axes of an image, N, C, D, H, W, or of a weight, O, I, D, H, W. A number and a
// small letter cut an axis into blocks: "NHWC4c" is [N, H, W, ceil(C / 4), 4]. The lanes of the last block
// that lie beyond the axis are filler.

/// From the plain order to `layout`. Filler is zero.
Tensor pack(const Tensor& x, std::string_view layout);

/// Back again. `extents` has the true extent of each axis that is cut; without it, the filler stays.
Tensor unpack(const Tensor& x, std::string_view layout, const Shape& extents = {});

// Contractions and windows. Images are [batch, channels, spatial...], or else have a layout, which the result
// then shares. Whatever the filler of an operand holds, it reaches only the result's filler.

/// NumPy's `matmul`: leading axes broadcast, and a vector is a row on the left or a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// How a window slides. Each list has an entry for each spatial axis, or is empty for 1, 1 and no padding.
struct Window {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<Padding> pads;
};

struct ConvLayout {
  std::string image = "NCHW";
  /// By default it matches the image, whose block it takes as "4o": OIHW, or HWIO where channels are last.
  /// There, a depthwise weight may be HWOI: [kernel..., input channels, multiplier].
  std::string weight;
  /// The channels of the result, whose filler is then zero. Needed only where a grouped weight's blocks leave
  /// the count open.
  Expr channels;
};

/// In the plain layout, `weight` is [output channels, input channels / groups, kernel...].
Tensor conv(const Tensor& x, const Tensor& weight, const Window& window = {}, int64_t groups = 1,
            const ConvLayout& layout = {});

/// The gradient of `conv` with respect to its input. `weight` is [input channels, output channels / groups,
/// kernel...]: IOHW, or HWOI where channels are last. Pads are cut from the result, so a negative one
/// extends it.
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Window& window = {}, int64_t groups = 1,
                      const ConvLayout& layout = {});

struct PoolOptions {
  std::vector<int64_t> kernel;
  Window window;
  /// Keeps a last window that overhangs the padding, unless it starts beyond the input.
  bool ceil_mode = false;
  std::string layout = "NCHW";
};

Tensor max_pool(const Tensor& x, const PoolOptions& options);

/// With `count_padding`, padded cells count as zeros. The overhang of `ceil_mode` never counts.
Tensor avg_pool(const Tensor& x, const PoolOptions& options, bool count_padding = false);

// Reductions. With `keep_dims`, each reduced axis stays, with extent 1.

Tensor reduce_sum(const Tensor& x, const Axes& axes, bool keep_dims = false);
Tensor reduce_mean(const Tensor& x, const Axes& axes, bool keep_dims = false);
Tensor reduce_prod(const Tensor& x, const Axes& axes, bool keep_dims = false);
Tensor reduce_max(const Tensor& x, const Axes& axes, bool keep_dims = false);
Tensor reduce_min(const Tensor& x, const Axes& axes, bool keep_dims = false);

/// The first position of the extreme value, as int64.
Tensor argmax(const Tensor& x, int64_t axis, bool keep_dims = false);
Tensor argmin(const Tensor& x, int64_t axis, bool keep_dims = false);

/// Running sums along `axis`.
Tensor cumsum(const Tensor& x, int64_t axis);

// Normalisation.

Tensor softmax(const Tensor& x, int64_t axis = -1);
Tensor log_softmax(const Tensor& x, int64_t axis = -1);

/// Normalises over the axes from `first_axis` on. `scale` and the optional `bias` broadcast to `x`.
Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias = {}, int64_t first_axis = -1,
                  double epsilon = 1e-5);

/// For inference. Each parameter is a vector with an element for each channel, which is axis 1.
Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean,
                  const Tensor& variance, double epsilon = 1e-5);

}  // namespace kiln::ops
