#include <cmath>

#include "arith/inverse.h"
#include "arith/simplify.h"
#include "compute/pattern.h"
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

/// The point at which `read` is `element`, for a map that computes one result from each element of that
/// tensor.
std::optional<Indices> point_that_reads(const Stage& stage, const Expr& read, const Expr& element) {
  if (!stage.is_map() || is_view(stage)) return std::nullopt;
  if (!can_prove_equal(element_count(stage.output().shape()), element_count(read->buffer().shape()))) {
    return std::nullopt;
  }
  Analyzer analyzer(stage.axes);
  const Substitution point = solve(read->operands, element->operands, vars_of(stage.axes), analyzer);
  return point.size() == stage.axes.size() ? std::optional(substitute(vars_of(stage.axes), point))
                                           : std::nullopt;
}

class ScaleFolder {
 public:
  explicit ScaleFolder(Graph& graph)
      : graph_(graph), foldable_(find_foldable(graph)), readers_(find_readers(graph)) {}

  void run() {
    // A scale may be computed after the sum that will need it, so the model's own constants go first.
    const auto is_constant = [&](const Stage& stage) { return foldable_.contains(stage.output()); };
    constant_stages_ = filter(graph_.stages, is_constant);
    for (size_t i = 0; i < constant_stages_.size(); ++i) {
      for (const Buffer& output : constant_stages_[i].outputs) writers_.emplace(output, i);
    }
    std::vector<Stage> stages = constant_stages_;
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
           std::ranges::all_of(loads_of(value),
                               [&](const Expr& load) { return foldable_.contains(load->buffer()); });
  }

  /// `value` as a function of the sum, given that `input` is `inner` of it.
  std::optional<Affine> as_affine(const Expr& value, const Expr& input, const Affine& inner) const {
    if (equal(value, input)) return inner;
    if (value->op < Op::Add || value->op > Op::Div) return std::nullopt;
    const bool is_left = is_known(value->operands[1]);
    if (!is_left && (!is_known(value->operands[0]) || value->op == Op::Sub || value->op == Op::Div)) {
      return std::nullopt;
    }
    const Expr& known = value->operands[is_left ? 1 : 0];
    const auto part = as_affine(value->operands[is_left ? 0 : 1], input, inner);
    if (!part) return std::nullopt;
    const bool scales = value->op == Op::Mul || value->op == Op::Div;
    return Affine{scales ? make(value->op, {part->scale, known}) : part->scale,
                  make(value->op, {part->shift, known})};
  }

  /// The stage, after the constants and the constant stages that it needs.
  Graph graph_behind(const Stage& last) const {
    Graph part;
    std::set<size_t> needed;
    for (std::vector<Buffer> waiting = last.inputs(); !waiting.empty();) {
      const Buffer buffer = waiting.back();
      waiting.pop_back();
      if (graph_.constants.contains(buffer)) {
        part.constants.emplace(buffer, graph_.constants.at(buffer));
      } else if (const size_t writer = writers_.at(buffer); needed.insert(writer).second) {
        append(waiting, constant_stages_[writer].inputs());
      }
    }
    part.stages = concatenated(map(needed, [&](size_t i) { return constant_stages_[i]; }), {last});
    return part;
  }

  /// An infinite scale would make NaN of sums that are fine, and a huge one could overflow the weights.
  bool is_moderate(const Stage& scale) const {
    constexpr double kLargestScale = 1e9;
    Graph part = graph_behind(scale);
    fold_constants(part);
    const Array& values = part.constants.at(scale.output());
    for (size_t offset = 0; offset < values.byte_size(); offset += size_of(values.dtype())) {
      const double value = read_scalar(values.dtype(), values.data() + offset).real();
      if (std::isnan(value) || std::abs(value) > kLargestScale) return false;
    }
    return true;
  }

  /// Returns the stages that make the new weights and the new bias.
  std::vector<Stage> fold_into(Stage& stage, const WeightedSum& sum) {
    const DType dtype = stage.output().dtype();
    const std::vector<Axis> weight_axes = axes_used(sum.weight, stage.all_axes());
    const auto is_per_weight = [&](const Expr& value) {
      return axes_used(value, stage.axes).size() == axes_used(value, weight_axes).size();
    };
    Analyzer analyzer(stage.axes);
    const Expr own = analyzer.simplify(stage.output()(vars_of(stage.axes)));

    Affine total{constant(dtype, 1), constant(dtype, 0)};
    Stage* last = &stage;
    // Reshapes may lie between: `last`'s element at the sum's axes, and the sum's indices at `last`'s axes.
    Expr element = own;
    Indices source = vars_of(stage.axes);
    std::vector<std::string> origins;
    while (readers_.at(last->output()).size() == 1) {
      Stage& next = graph_.stages[readers_.at(last->output())[0]];
      const Expr read =
          filter(next.loads(), [&](const Expr& load) { return load->buffer() == last->output(); })[0];
      const auto point = point_that_reads(next, read, element);
      if (!point) break;
      const auto affine = as_affine(analyzer.simplify(next.value_at(*point)), element, total);
      if (!affine || !is_per_weight(affine->scale) || !is_per_weight(affine->shift)) break;
      total = *affine;
      element = analyzer.simplify(next.output()(*point));
      source = substitute(source, pair_up(vars_of(last->axes), read->operands));
      last = &next;
      for (const std::string& origin : next.origins) append_unique(origins, origin);
    }
    if (equal(total.scale, constant(dtype, 1))) return {};

    const std::vector<Axis> channels = axes_used(sum.weight, stage.axes);
    const Stage scale = tabulate("scale", total.scale, channels);
    if (!is_moderate(scale)) return {};
    const Stage bias = tabulate("bias", total.shift, channels);
    const Stage weight =
        tabulate("scaled_weight", sum.weight * scale.output()(vars_of(channels)), weight_axes);
    stage.values = {sum.data * weight.output()(vars_of(weight_axes))};
    last->values = {substitute(own + bias.output()(vars_of(channels)), pair_up(vars_of(stage.axes), source))};
    last->origins = origins;
    return {scale, bias, weight};
  }

  Graph& graph_;
  BufferSet foldable_;
  BufferMap<std::vector<size_t>> readers_;
  std::vector<Stage> constant_stages_;
  BufferMap<size_t> writers_;
};

}  // namespace

void fold_scales(Graph& graph) { ScaleFolder(graph).run(); }

}  // namespace kiln
