#include <cmath>

#include "arith/analyzer.h"
#include "graph/passes.h"
#include "graph/weights.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// `x * scale + shift`, where neither depends on run-time data.
struct Affine {
  Expr scale;
  Expr shift;
};

class ScaleFolder {
 public:
  explicit ScaleFolder(Graph& graph) : graph_(graph), foldable_(find_foldable(graph)), readers_(find_readers(graph)) {}

  void run() {
    // A scale may be computed after the sum that will need it, so the model's own constants go first.
    const auto is_constant = [&](const Stage& stage) { return foldable_.contains(stage.output()); };
    std::vector<Stage> stages = filter(graph_.stages, is_constant);
    for (Stage& stage : graph_.stages) {
      if (is_constant(stage)) continue;
      const auto sum = match_weighted_sum(stage, foldable_);
      if (sum && stage.output().dtype() >= DType::F32) append(stages, fold_into(stage, *sum));
      stages.push_back(stage);
    }
    graph_.stages = std::move(stages);
    remove_dead_stages(graph_);
  }

 private:
  bool is_known(const Expr& value) const {
    return std::ranges::none_of(variables_of(value), is_dim) &&
           std::ranges::all_of(loads_of(value), [&](const Expr& load) { return foldable_.contains(load->buffer()); });
  }

  /// `value` as a function of the sum, given that `input` is `inner` of it.
  std::optional<Affine> as_affine(const Expr& value, const Expr& input, const Affine& inner) const {
    if (equal(value, input)) return inner;
    if (value->op < Op::Add || value->op > Op::Div) return std::nullopt;
    const bool is_left = is_known(value->operands[1]);
    if (!is_left && (!is_known(value->operands[0]) || value->op == Op::Sub || value->op == Op::Div)) return std::nullopt;
    const Expr& known = value->operands[is_left ? 1 : 0];
    const auto part = as_affine(value->operands[is_left ? 0 : 1], input, inner);
    if (!part) return std::nullopt;
    const bool scales = value->op == Op::Mul || value->op == Op::Div;
    // A scale of zero or infinity would make NaN of sums that are fine.
    if (scales && is_const(known) && !std::isnormal(known->value().real())) return std::nullopt;
    return Affine{scales ? make(value->op, {part->scale, known}) : part->scale, make(value->op, {part->shift, known})};
  }

  /// Returns the stages that make the new weights and the new bias.
  std::vector<Stage> fold_into(Stage& stage, const WeightedSum& sum) {
    const DType dtype = stage.output().dtype();
    const std::vector<Axis> weight_axes = axes_used(sum.weight, stage.all_axes());
    const auto is_per_weight = [&](const Expr& value) { return axes_used(value, stage.axes).size() == axes_used(value, weight_axes).size(); };
    Analyzer analyzer(stage.axes);
    const Indices here = analyzer.simplify(vars_of(stage.axes));

    Affine total{constant(dtype, 1), constant(dtype, 0)};
    Stage* last = &stage;
    std::vector<std::string> origins;
    while (readers_.at(last->output()).size() == 1) {
      Stage& next = graph_.stages[readers_.at(last->output())[0]];
      if (!next.is_map() || !equal(next.output().shape(), stage.output().shape())) break;
      const auto affine = as_affine(next.value_at(here), last->output()(here), total);
      if (!affine || !is_per_weight(affine->scale) || !is_per_weight(affine->shift)) break;
      total = *affine;
      last = &next;
      for (const std::string& origin : next.origins) append_unique(origins, origin);
    }
    if (equal(total.scale, constant(dtype, 1))) return {};

    const std::vector<Axis> channels = axes_used(sum.weight, stage.axes);
    const Stage scale = tabulate("scale", total.scale, channels);
    const Stage bias = tabulate("bias", total.shift, channels);
    const Stage weight = tabulate("scaled_weight", sum.weight * scale.output()(vars_of(channels)), weight_axes);
    stage.values = {sum.data * weight.output()(vars_of(weight_axes))};
    const Expr biased = stage.output()(here) + bias.output()(vars_of(channels));
    last->values = {substitute(biased, pair_up(vars_of(stage.axes), vars_of(last->axes)))};
    last->origins = origins;
    return {scale, bias, weight};
  }

  Graph& graph_;
  BufferSet foldable_;
  BufferMap<std::vector<size_t>> readers_;
};

}  // namespace

void fold_scales(Graph& graph) { ScaleFolder(graph).run(); }

}  // namespace kiln
