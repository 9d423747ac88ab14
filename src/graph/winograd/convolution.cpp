#include "graph/winograd/convolution.h"

#include "arith/simplify.h"
#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr size_t kMostDirections = 2;

std::optional<Direction> match_direction(const Axis& tap, const Convolution& conv) {
  const Indices& indices = conv.data->operands;
  const auto is_used_once = [&](const Expr& var) {
    return filter(indices, [&](const Expr& index) { return uses(index, var); }).size() == 1;
  };
  if (!is_const(tap.extent) || !is_used_once(tap.var)) return std::nullopt;
  for (const Axis& axis : conv.places) {
    if (!is_used_once(axis.var)) continue;
    for (const int64_t stride : {1, 2}) {
      const size_t dimension = index_of(indices, simplify(axis.var * stride + tap.var));
      if (dimension < indices.size()) return Direction{axis, tap, stride, dimension};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Convolution> match_convolution(const Stage& stage, const BufferSet& foldable) {
  const auto product = match_with_weights(stage, foldable);
  if (!product || product->pattern() != Pattern::Contraction) return std::nullopt;
  const Expr& data = product->left.value;
  const Expr& weight = product->right.value;
  const std::vector<Axis> summed = axes_used(weight, stage.reduce_axes());
  // Filters that are stored narrow would grow many times over.
  if (summed.empty() || data->op != Op::Load || data.dtype() != DType::F32 ||
      product->right.load.dtype() != DType::F32) {
    return std::nullopt;
  }

  Convolution conv{.data = data,
                   .weight = weight,
                   .places = {stage.axes.begin(), stage.axes.end() - 1},
                   .inputs = summed.back(),
                   .outputs = stage.axes.back()};
  for (const Axis& tap : stage.reduce_axes()) {
    const bool is_idle = is_int(tap.extent, 1) && !uses(stage.value(), tap.var);
    if (is_idle || equal(tap.var, conv.inputs.var)) continue;
    const auto direction = match_direction(tap, conv);
    if (!direction || direction->taps() < 2 || !uses(weight, tap.var)) return std::nullopt;
    conv.directions.push_back(*direction);
  }
  const Indices& indices = data->operands;
  const bool matches = !conv.directions.empty() && conv.directions.size() <= kMostDirections &&
                       equal(indices.back(), conv.inputs.var) && !uses(indices, conv.outputs.var) &&
                       axes_used(weight, conv.places).empty() && uses(weight, conv.outputs.var);
  return matches ? std::optional(conv) : std::nullopt;
}

}  // namespace kiln
