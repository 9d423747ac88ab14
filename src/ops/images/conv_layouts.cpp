// A convolution in any layout is views that unpack its operands, the plain operator, and a map that packs.
#include "ops/check.h"
#include "ops/images/conv.h"
#include "ops/views/layout.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {
namespace {

bool has_channels_last(const Layout& image) { return image.position('C') > image.spatial_letters().size(); }

// `channels` is "OI" or "IO".
Layout weight_layout_for(const Layout& image, std::string_view channels) {
  const std::string spatial = image.spatial_letters();
  const std::string block = image.block('C') > 1 ? fmt::format("{}o", image.block('C')) : "";
  return Layout(has_channels_last(image) ? fmt::format("{}{}{}", spatial, channels, block)
                                         : fmt::format("{}{}{}", channels, spatial, block));
}

// In HWOI, O counts the input's channels, and I is the multiplier.
bool is_by_input_channel(const Layout& weights, int64_t groups) {
  return groups > 1 && weights.position('O') > 0 && weights.position('I') == weights.position('O') + 1;
}

Layout default_weight_layout(const Layout& image, const Tensor& x, const Tensor& weight, int64_t groups) {
  if (!has_channels_last(image)) return weight_layout_for(image, "OI");
  const Layout depthwise = weight_layout_for(image, "OI");
  const Expr chunks = ceil_div(groups, image.block('C'));
  const auto has_chunks = [&](const Tensor& operand, size_t axis) {
    return axis < operand.rank() && can_prove_equal(operand.shape()[axis], chunks);
  };
  const bool fits = has_chunks(x, image.position('C')) && has_chunks(weight, depthwise.position('O'));
  return groups > 1 && fits ? depthwise : weight_layout_for(image, "IO");
}

// The number of output channels, a multiple of `step`, in a weight whose O axis may end in filler. If the
// filler `stays_apart`, as it does with one group, it may count as channels. Otherwise only one count must
// fit the blocks.
Expr output_extent(const Layout& weights, const Tensor& weight, int64_t step, bool stays_apart) {
  check_min_rank(weight, 3, "the weight");
  const Expr padded = weights.padded_shape(weight)[0];
  if (stays_apart || weights.block('O') == 1) return padded;
  const Expr largest = simplify(padded / step * step);
  if (!can_prove(largest - step <= padded - weights.block('O'))) {
    fail(
        "the weight {} in the layout {} does not tell how many channels the result has\n"
        "  hint: pass channels",
        describe(weight.shape()), weights.name());
  }
  return largest;
}

void check_channels(const Expr& declared, const Expr& actual) {
  if (!declared.defined()) return;
  require(declared == actual, "the weight gives {} channels, not {}", actual, declared);
}

Tensor plain_weight(const Layout& weights, const Tensor& weight, int64_t groups, const Expr& channels) {
  if (!is_by_input_channel(weights, groups)) {
    return weights.unpack(
        weight, 'O', channels.defined() ? channels : output_extent(weights, weight, groups, groups == 1));
  }
  const Tensor by_input = weights.unpack(weight, 'O', groups);
  const Expr outputs = simplify(by_input.shape()[1] * groups);
  check_channels(channels, outputs);
  return reshape(by_input, spliced(by_input.shape(), 0, 2, {outputs, 1}));
}

// Channels that are not cut are left for the operator to check.
Tensor plain_image(const Layout& image, const Tensor& x, const Expr& channels) {
  return image.unpack(x, 'C', image.block('C') > 1 ? channels : image.padded_shape(x)[1]);
}

void check_groups(int64_t groups) {
  if (groups < 1) fail("the number of groups must be positive, but is {}", groups);
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups,
            const ConvLayout& layout) {
  check_groups(groups);
  check_min_rank(x, 3, "the input");
  const Layout image = image_layout(layout.image);
  const Layout weights =
      layout.weight.empty() ? default_weight_layout(image, x, weight, groups) : weight_layout(layout.weight);
  const Tensor factors = plain_weight(weights, weight, groups, layout.channels);
  return image.pack(plain_conv(plain_image(image, x, factors.shape()[1] * groups), factors, window, groups));
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups,
                      const ConvLayout& layout) {
  check_groups(groups);
  check_min_rank(x, 3, "the input");
  check_min_rank(weight, 3, "the weight");
  const Layout image = image_layout(layout.image);
  const Layout weights = layout.weight.empty()
                             ? weight_layout_for(image, has_channels_last(image) ? "OI" : "IO")
                             : weight_layout(layout.weight);
  Tensor factors = weight;
  if (!image.is_plain() || !layout.weight.empty()) {
    const Expr per_group = layout.channels.defined() ? simplify(layout.channels / groups)
                                                     : output_extent(weights, weight, 1, groups == 1);
    const Tensor outputs_first = weights.unpack(weight, 'O', per_group);
    factors = transpose(outputs_first, concatenated({1, 0}, axes_from(2, outputs_first.rank())));
  }
  check_channels(layout.channels, simplify(factors.shape()[1] * groups));
  return image.pack(plain_conv_transpose(plain_image(image, x, factors.shape()[0]), factors, window, groups));
}

}  // namespace kiln::ops
