// A network's first convolution reads a picture of three planes, one scalar at a time. From a copy it reads a
// pixel as one vector or texel:
//
//   sum[c: 3, i, j](x[c, h + i, w + j] * f[o, c, i, j])   ->   sum[i, j, c: 4](pixels[h + i, w + j, c] * ...)
#include "graph/passes/fill_pixels.h"

#include "arith/simplify.h"
#include "compute/pattern.h"
#include "graph/stage_list.h"
#include "graph/stage_tools.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// With fewer, most of the work would be on zeros. With more, a plane is little worse than a vector.
constexpr int64_t kFewestChannels = 3;
constexpr int64_t kMostChannels = 15;
/// A smaller picture would not repay a launch.
constexpr int64_t kFewestPixels = 1024;

void read_from_pixels(Stage& stage, const Contraction& product, LanesFor lanes_for, StageList& stages) {
  const Operand& picture = product.left;
  const int64_t lanes = lanes_for(picture.load.dtype());
  const std::vector<Axis> depth = filter(product.depth, is_real);
  if (product.pattern() != Pattern::Contraction || depth.size() != 1 || typical_count(product.window) < 2 ||
      picture.is_decoded() || product.right.is_decoded() || !is_float(picture.load.dtype()) ||
      typical_count(product.rows()) < kFewestPixels) {
    return;
  }
  const Axis& channel = depth[0];
  const int64_t count = channel.extent.as_int().value_or(0);
  Indices place = picture.load->operands;
  const size_t dimension = index_of(place, channel.var);
  if (count < kFewestChannels || count > kMostChannels || dimension == place.size() ||
      (dimension + 1 == place.size() && count % lanes == 0 && lanes > 1)) {
    return;
  }
  place.erase(place.begin() + static_cast<ptrdiff_t>(dimension));
  if (uses(place, channel.var)) return;

  const Axis filled = {make_var("c"), int_constant(DType::I64, round_up(count, lanes))};
  const auto with_filler = [&](const Expr& value) {
    return if_then_else(filled.var < count, value, int_constant(value.dtype(), 0));
  };
  std::vector<Axis> axes = axes_over(picture.buffer());
  axes[dimension] = filled;
  Expr element = picture.buffer()(vars_of(axes));
  if (const Stage* padding = stages.map_behind(element); padding != nullptr && is_padding(*padding)) {
    element = padding->value_at(element->operands);
  }
  axes.erase(axes.begin() + static_cast<ptrdiff_t>(dimension));
  const Expr pixels =
      stages.table("pixels", with_filler(element), concatenated(axes, {filled}), filled.extent.as_int());

  std::vector<Axis>& steps = stage.reduction().axes;
  std::erase_if(steps, [&](const Axis& axis) { return equal(axis.var, channel.var); });
  steps.push_back(filled);
  const Expr weight = with_filler(substitute(product.right.load, {{channel.var, filled.var}}));
  const DType dtype = stage.value().dtype();
  stage.value() = cast(dtype, pixels->buffer()(concatenated(place, {filled.var}))) *
                  cast(dtype, stages.table("filter", weight, axes_used(weight, stage.all_axes())));
}

}  // namespace

void fill_pixels(Graph& graph, LanesFor lanes_for) {
  StageList stages(graph);
  stages.rewrite_each([&](Stage& stage) {
    if (const auto product = match_with_weights(stage, stages.foldable())) {
      read_from_pixels(stage, *product, lanes_for, stages);
    }
  });
}

}  // namespace kiln
