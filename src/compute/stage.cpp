#include "compute/stage.h"

#include <unordered_set>

#include "arith/analyzer.h"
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

Expr& Stage::value() { return is_map() ? std::get<Map>(body).value : reduction().values.front(); }
const Expr& Stage::value() const { return is_map() ? std::get<Map>(body).value : reduction().values.front(); }

std::vector<Expr> Stage::values() const {
  if (is_reduction()) return reduction().values;
  return is_map() ? std::vector{value()} : std::vector<Expr>();
}

const std::vector<Axis>& Stage::reduce_axes() const {
  static const std::vector<Axis> none;
  return is_reduction() ? reduction().axes : none;
}

std::vector<Axis> Stage::all_axes() const { return concatenated(axes, reduce_axes()); }

bool Stage::is_symbolic() const {
  bool found = false;
  const auto look_in = [&](const Expr& expr) {
    walk(expr, [&](const Expr& node) { found |= is_dim(node); });
  };
  for_each_expr(look_in);
  std::ranges::for_each(extents_of(all_axes()), look_in);
  for (const Buffer& output : outputs) std::ranges::for_each(output.shape(), look_in);
  return found;
}

std::vector<Expr> Stage::loads() const {
  std::vector<Expr> found;
  for_each_expr([&](const Expr& expr) { append(found, loads_of(expr)); });
  if (const auto* procedure = std::get_if<Procedure>(&body)) {
    const auto own = concatenated(outputs, buffers_allocated(procedure->statement));
    std::erase_if(found, [&](const Expr& load) { return contains(own, load->buffer()); });
  }
  return found;
}

std::vector<Buffer> Stage::inputs() const {
  if (const auto* host = std::get_if<Host>(&body)) return host->reads;
  std::vector<Buffer> buffers;
  for (const Expr& load : loads()) append_unique(buffers, load->buffer());
  return buffers;
}

Expr Stage::value_at(const Indices& indices) const {
  return substitute(value(), pair_up(vars_of(axes), indices));
}

void Stage::for_each_expr(FunctionRef<void(const Expr&)> visit) const {
  std::visit(Overloaded{[&](const Map& own) { visit(own.value); },
                        [&](const Reduction& own) { std::ranges::for_each(own.values, visit); },
                        [&](const Procedure& own) {
                          walk(own.statement, [&](const Stmt& part) { for_each_own_expr(part, visit); });
                        },
                        [](const Host&) {}},
             body);
}

void Stage::map_exprs(ExprRewrite replacement) {
  std::visit(Overloaded{[&](Map& own) { own.value = replacement(own.value); },
                        [&](Reduction& own) { own.values = map(own.values, replacement); },
                        [&](Procedure& own) { own.statement = kiln::map_exprs(own.statement, replacement); },
                        [](Host&) {}},
             body);
}

void Stage::rewrite_exprs(ExprRewrite rule) {
  map_exprs([&](const Expr& expr) { return rewrite(expr, rule); });
}

void Stage::map_buffers(FunctionRef<Buffer(const Buffer&)> replacement) {
  outputs = map(outputs, replacement);
  if (auto* host = std::get_if<Host>(&body)) {
    host->reads = map(host->reads, replacement);
  } else if (auto* procedure = std::get_if<Procedure>(&body)) {
    procedure->statement = kiln::map_buffers(procedure->statement, replacement);
  } else {
    const auto redirect = [&](const Element& at) { return Element{replacement(at.buffer), at.indices}; };
    map_exprs([&](const Expr& expr) { return map_elements(expr, redirect); });
  }
}

void Stage::for_each_axis(FunctionRef<void(Axis&)> edit) {
  std::ranges::for_each(axes, edit);
  if (is_reduction()) std::ranges::for_each(reduction().axes, edit);
}

void Stage::simplify() {
  if (!is_definition()) return;
  Analyzer analyzer(all_axes());
  map_exprs([&](const Expr& expr) { return analyzer.simplify(expr); });
}

Stage tabulate(const std::string& name, const Expr& value, const std::vector<Axis>& axes) {
  const auto own = map(axes, [](const Axis& axis) { return Axis{make_var(name_of(axis.var)), axis.extent}; });
  return {.outputs = {make_buffer(name, value.dtype(), extents_of(axes))},
          .axes = own,
          .body = Stage::Map{substitute(value, pair_up(vars_of(axes), vars_of(own)))}};
}

std::vector<Axis> axes_used(const Expr& expr, const std::vector<Axis>& axes) {
  return filter(axes, [&](const Axis& axis) { return uses(expr, axis.var); });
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

std::vector<Stage> collect_stages(const std::vector<Tensor>& results, const BufferSet& inputs) {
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
    } else if (tensor->definition != nullptr && !inputs.contains(tensor) &&
               seen.insert(tensor->definition.get()).second) {
      stack.emplace_back(tensor, true);
      push(tensor->definition->inputs());
    }
  }
  return stages;
}

}  // namespace kiln
