#include "compute/stage.h"

#include <unordered_set>

#include "support/containers.h"

namespace kiln {
namespace {

/// A definition holds those that it reads. They are deleted in turn, or a long chain would overflow the
/// stack.
void delete_definition(const Stage* stage) {
  thread_local std::vector<const Stage*>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(stage);
  std::vector<const Stage*> queue = {stage};
  waiting = &queue;
  while (!queue.empty()) {
    const std::unique_ptr<const Stage> next(queue.back());
    queue.pop_back();
  }
  waiting = nullptr;
}

}  // namespace

std::vector<Axis> Stage::all_axes() const { return concatenated(axes, reduce_axes); }

bool Stage::is_symbolic() const {
  bool found = false;
  const auto note = [&](const Expr& node) { found |= is_dim(node); };
  for (const Expr& expr : concatenated(values, extents_of(all_axes()))) walk(expr, note);
  walk_exprs(procedure, note);
  return found ||
         std::ranges::any_of(outputs, [](const Buffer& output) { return !static_shape(output.shape()); });
}

std::vector<Expr> Stage::loads() const {
  std::vector<Expr> found;
  for (const Expr& value : values) append(found, loads_of(value));
  walk_exprs(procedure, [&](const Expr& node) {
    if (node->op == Op::Load) found.push_back(node);
  });
  const auto own = concatenated(outputs, map(find_all<Alloc>(procedure), &Alloc::buffer));
  std::erase_if(found, [&](const Expr& load) { return contains(own, load->buffer()); });
  return found;
}

std::vector<Buffer> Stage::inputs() const {
  std::vector<Buffer> buffers;
  for (const Expr& load : loads()) append_unique(buffers, load->buffer());
  return buffers;
}

Expr Stage::value_at(const Indices& indices) const {
  return substitute(values.front(), pair_up(vars_of(axes), indices));
}

void Stage::rewrite_exprs(ExprRewrite rule) {
  const auto apply = [&](const Expr& expr) { return rewrite(expr, rule); };
  values = map(values, apply);
  procedure = map_exprs(procedure, apply);
}

Buffer without_definition(const Tensor& tensor) {
  if (tensor->definition == nullptr) return tensor;
  return edited(tensor, [](TensorNode& node) { node.definition = nullptr; });
}

std::vector<Tensor> define(Stage stage) {
  const std::shared_ptr<const Stage> definition(new Stage(std::move(stage)), delete_definition);
  return map(definition->outputs, [&](const Buffer& output) {
    return edited(output, [&](TensorNode& node) { node.definition = definition; });
  });
}

std::vector<Stage> collect_stages(const std::vector<Tensor>& results, const std::vector<Tensor>& inputs) {
  std::vector<Stage> stages;
  std::unordered_set<const Stage*> seen;
  // Depth first, on a stack of its own: a chain may be long. A stage is emitted on its second visit.
  std::vector<std::pair<Tensor, bool>> stack;
  const auto push = [&](const std::vector<Tensor>& tensors) {
    for (size_t i = tensors.size(); i-- > 0;) stack.emplace_back(tensors[i], false);
  };
  push(results);
  while (!stack.empty()) {
    const auto [tensor, is_ready] = std::move(stack.back());
    stack.pop_back();
    if (is_ready) {
      stages.push_back(*tensor->definition);
      stages.back().rewrite_exprs([](const Expr& node) {
        return node->op == Op::Load ? load(without_definition(node->buffer()), node->operands) : node;
      });
    } else if (tensor->definition != nullptr && !contains(inputs, tensor) &&
               seen.insert(tensor->definition.get()).second) {
      stack.emplace_back(tensor, true);
      push(tensor->definition->inputs());
    }
  }
  return stages;
}

}  // namespace kiln
