#include "graph/stage_list.h"

#include <utility>

#include "support/containers.h"

namespace kiln {

StageList::StageList(Graph& graph) : graph_(graph), foldable_(find_foldable(graph)) {}

void StageList::rewrite_each(FunctionRef<void(Stage&)> edit) {
  for (position_ = 0; position_ < graph_.stages.size(); ++position_) {
    Stage stage = graph_.stages[position_];
    edit(stage);
    add(std::move(stage));
  }
  graph_.stages = std::exchange(stages_, {});
  remove_dead_stages(graph_);
}

void StageList::add(Stage stage) {
  for (const Buffer& output : stage.outputs) writers_.emplace(output, stages_.size());
  stages_.push_back(std::move(stage));
}

Expr StageList::table(const std::string& name, const Expr& value, const std::vector<Axis>& axes,
                      std::optional<int64_t> panel_width) {
  return find_or_add(name, {.axes = axes, .body = Stage::Map{value}}, panel_width);
}

Expr StageList::reduce(const std::string& name, Op op, const Expr& value, const std::vector<Axis>& axes,
                       const std::vector<Axis>& steps) {
  if (steps.empty()) return table(name, value, axes);
  return find_or_add(
      name, {.axes = axes, .body = Stage::Reduction{steps, {value}, simple_reducer(op, value.dtype())}});
}

Expr StageList::folded(const std::string& name, const Expr& value, const std::vector<Axis>& axes) {
  const bool is_work = value->reads_memory && value->op != Op::Load;
  return is_work && is_constant(value) ? table(name, value, axes_used(value, axes)) : value;
}

bool StageList::is_constant(const Expr& value) const {
  const auto is_known = [&](const Expr& load) { return foldable_.contains(load->buffer()); };
  return std::ranges::all_of(loads_of(value), is_known) && std::ranges::none_of(variables_of(value), is_dim);
}

const Stage* StageList::map_behind(const Expr& load) const {
  const auto writer = load->op == Op::Load ? writers_.find(load->buffer()) : writers_.end();
  return writer != writers_.end() && stages_[writer->second].is_map() ? &stages_[writer->second] : nullptr;
}

Expr StageList::find_or_add(const std::string& name, Stage stage, std::optional<int64_t> panel_width) {
  const Indices element = vars_of(stage.axes);
  Substitution to_key;
  Substitution to_own;
  stage.simplify();
  stage.for_each_axis([&](Axis& axis) {
    if (to_key.size() == key_vars_.size()) key_vars_.push_back(make_var("key"));
    to_key.emplace(axis.var, key_vars_[to_key.size()]);
    axis.var = to_own.emplace(axis.var, make_var(name_of(axis.var))).first->second;
  });
  std::vector<size_t>& alike = tables_[substitute(stage.value(), to_key)];
  for (const size_t index : alike) {
    const Stage& known = stages_[index];
    if (known.output()->panel_width == panel_width && equal(extents_of(known.axes), extents_of(stage.axes)) &&
        equal(extents_of(known.reduce_axes()), extents_of(stage.reduce_axes())) &&
        (stage.is_map() || known.reduction().reducer->name() == stage.reduction().reducer->name())) {
      return known.output()(element);
    }
  }
  alike.push_back(stages_.size());
  stage.value() = substitute(stage.value(), to_own);
  stage.outputs = {edited(make_buffer(name, stage.value().dtype(), extents_of(stage.axes)),
                          [&](TensorNode& node) { node.panel_width = panel_width; })};
  stage.origins = graph_.stages[position_].origins;
  if (graph_.folds && is_constant(stage.value()) && !stage.is_symbolic()) foldable_.insert(stage.output());
  add(std::move(stage));
  return stages_.back().output()(element);
}

}  // namespace kiln
