#include "graph/weights.h"

#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln {

std::optional<WeightedSum> match_weighted_sum(const Stage& stage, const BufferSet& foldable) {
  const auto factors = factors_of(stage);
  if (!factors) return std::nullopt;
  const bool first_is_known = foldable.contains(factors->first->buffer());
  if (first_is_known == foldable.contains(factors->second->buffer())) return std::nullopt;
  const std::vector<Expr>& sides = stage.values[0]->operands;
  const WeightedSum sum{sides[first_is_known ? 1 : 0], sides[first_is_known ? 0 : 1]};
  // A slice of a constant by a symbolic length is not known after all.
  const bool is_static = static_shape(extents_of(axes_used(sum.weight, stage.all_axes()))).has_value();
  return is_static && std::ranges::none_of(variables_of(sum.weight), is_dim) ? std::optional(sum)
                                                                             : std::nullopt;
}

Stage tabulate(const std::string& name, const Expr& value, const std::vector<Axis>& axes) {
  const auto own = map(axes, [](const Axis& axis) { return Axis{make_var(name_of(axis.var)), axis.extent}; });
  return {.outputs = {make_buffer(name, value.dtype(), extents_of(axes))},
          .axes = own,
          .values = {substitute(value, pair_up(vars_of(axes), vars_of(own)))}};
}

std::vector<Axis> axes_used(const Expr& expr, const std::vector<Axis>& axes) {
  return filter(axes, [&](const Axis& axis) { return uses(expr, axis.var); });
}

}  // namespace kiln
