// A long reduction with few results leaves most of a machine idle. It is split into parts that can run side
// by side (split-K), and a short reduction combines them:
//
//   y[i] = sum[k: 4096](x[i, k])      ->      parts[p: 8, i] = sum[k: 512](x[i, p * 512 + k])
//                                             y[i]           = sum[p: 8](parts[p, i])

#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// Parts start at multiples of this, so that vectors stay whole.
constexpr int64_t kGrain = 8;

/// Moves leading reduction axes, or the high digit of one, to `parts`.
void take_parts(Stage& stage, std::vector<Axis>& parts, int64_t wanted) {
  Stage::Reduction& partial = stage.reduction();
  const auto extent = [&] { return partial.axes[0].extent.as_int().value_or(0); };
  // An open extent may be 1, or anything else, so it is taken whole.
  while (partial.axes.size() > 1 && extent() <= wanted) {
    wanted = parts.empty() || is_const(parts.back().extent) ? wanted / std::max<int64_t>(extent(), 1) : 1;
    if (extent() != 1) {
      parts.push_back(partial.axes[0]);
    } else {
      partial.values = substitute(partial.values, {{partial.axes[0].var, 0}});
    }
    partial.axes.erase(partial.axes.begin());
  }

  // A contraction must keep its form, so it takes no guard, and only parts of equal length.
  const bool must_divide = match_contraction(stage).has_value();
  const int64_t whole = extent();
  if (whole == 0 || !static_shape(extents_of(parts))) return;
  const int64_t grain = partial.axes.size() == 1 ? kGrain : 1;
  int64_t length = round_up(ceil_div(whole, wanted), grain);
  while (must_divide && length < whole && whole % length != 0) length += grain;
  if (length >= whole) return;

  Axis& steps = partial.axes[0];
  const Axis& part = parts.emplace_back(Axis{make_var("part"), ceil_div(whole, length)});
  const Expr step = part.var * length + steps.var;
  const Expr is_step = whole % length == 0 ? Expr(true) : step < whole;
  for (size_t i = 0; i < partial.values.size(); ++i) {
    partial.values[i] = if_then_else(is_step, substitute(partial.values[i], {{steps.var, step}}),
                                     partial.reducer->identity[i]);
  }
  steps.extent = length;
}

}  // namespace

BufferSet split_reductions(Graph& graph, FunctionRef<int64_t(const Stage&)> parts_for) {
  const BufferSet foldable = find_foldable(graph);
  std::vector<Stage> stages;
  BufferSet products;
  for (Stage& stage : graph.stages) {
    const int64_t wanted = !stage.is_reduction() || foldable.contains(stage.output()) ? 1 : parts_for(stage);
    Stage partial = stage;
    std::vector<Axis> parts;
    if (wanted > 1) take_parts(partial, parts, wanted);
    if (!parts.empty()) {
      if (pattern_of(stage) == Pattern::Contraction) products.insert(stage.output());
      partial.axes = concatenated(parts, stage.axes);
      partial.outputs = map(stage.outputs, [&](const Buffer& output) {
        return make_buffer(output.name() + "_parts", output.dtype(), extents_of(partial.axes));
      });
      stage.reduction().axes = parts;
      stage.reduction().values =
          map(partial.outputs, [&](const Buffer& output) { return output(vars_of(partial.axes)); });
      stages.push_back(std::move(partial));
    }
    stages.push_back(std::move(stage));
  }
  graph.stages = std::move(stages);
  return products;
}

}  // namespace kiln
