#include "graph/builder.h"

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "compute/loop_nests.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// Room for any shape, list of pads or split, and little enough to cost nothing.
constexpr int64_t kMaxTracked = 256;

/// Every point of the axes in row-major order, if there are few.
std::optional<std::vector<Indices>> few_points(const std::vector<Axis>& axes) {
  const Shape shape = extents_of(axes);
  const auto count = element_count(shape).as_int();
  if (!count || *count > kMaxTracked) return std::nullopt;
  std::vector<Indices> points;
  for (int64_t i = 0; i < *count; ++i) points.push_back(delinearize(int_constant(DType::I64, i), shape));
  return points;
}

Array to_array(const Buffer& buffer, const std::vector<Expr>& elements) {
  Array array(buffer.dtype(), static_shape(buffer.shape()).value());
  for (size_t i = 0; i < elements.size(); ++i) {
    write_scalar(array.dtype(), array.data() + i * size_of(array.dtype()), elements[i]->value());
  }
  return array;
}

}  // namespace

Tensor GraphBuilder::input(const std::string& name, Shape shape, DType dtype) {
  return graph_.inputs.emplace_back(Port{name, placeholder(std::move(shape), dtype, name)}).buffer;
}

Tensor GraphBuilder::constant(const std::string& name, Array data) {
  Buffer buffer = make_buffer(name, data.dtype(), to_shape(data.shape()));
  graph_.constants.emplace(buffer, std::move(data));
  return buffer;
}

const std::vector<Expr>* GraphBuilder::find_elements(const Buffer& buffer, int64_t most) {
  if (const auto found = known_.find(buffer); found != known_.end()) return &found->second;
  const auto constant = graph_.constants.find(buffer);
  if (constant == graph_.constants.end() || constant->second.size() > most) return nullptr;
  const Array& data = constant->second;
  std::vector<Expr>& elements = known_[buffer];
  for (int64_t i = 0; i < data.size(); ++i) {
    elements.push_back(
        make_const(data.dtype(), read_scalar(data.dtype(), data.data() + i * size_of(data.dtype()))));
  }
  return &elements;
}

std::optional<std::vector<Expr>> GraphBuilder::elements(const Tensor& tensor) {
  if (const auto* found = find_elements(tensor, std::numeric_limits<int64_t>::max())) return *found;
  if (is_int(element_count(tensor.shape()), 0)) return std::vector<Expr>();
  return std::nullopt;
}

/// The element that a load names, if that is known; otherwise the node itself.
Expr GraphBuilder::read_known(const Expr& node) {
  const auto* elements = node->op == Op::Load ? find_elements(node->buffer(), kMaxTracked) : nullptr;
  if (elements == nullptr) return node;
  if (elements->size() == 1) return elements->front();
  // A read that a guard keeps from running may be out of bounds.
  const int64_t position = linearize(node->operands, node->buffer().shape()).as_int().value_or(-1);
  return position >= 0 && std::cmp_less(position, elements->size()) ? (*elements)[position] : node;
}

std::optional<std::vector<Expr>> GraphBuilder::evaluate(const Stage& stage) {
  const auto is_known = [&](const Buffer& input) { return find_elements(input, kMaxTracked) != nullptr; };
  if (stage.values.size() != 1 || !std::ranges::all_of(stage.inputs(), is_known)) return std::nullopt;
  const std::vector<Axis> axes = stage.all_axes();
  const auto points = few_points(axes);
  if (!points || points->empty()) return std::nullopt;

  const auto steps = static_cast<size_t>(element_count(extents_of(stage.reduce_axes)).as_int().value());
  std::vector<Expr> elements;
  for (size_t i = 0; i < points->size(); ++i) {
    const Expr at_point = substitute(stage.values[0], pair_up(vars_of(axes), (*points)[i]));
    Expr value = rewrite(at_point, [&](const Expr& node) { return read_known(node); });
    if (i % steps == 0) elements.push_back(stage.is_map() ? value : stage.reducer->identity[0]);
    if (!stage.is_map()) value = (*stage.reducer)({elements.back()}, {value})[0];
    elements.back() = cast(value.dtype(), simplify(value));
    if (elements.back()->reads_memory) return std::nullopt;
  }
  return elements;
}

void GraphBuilder::add_stage(Stage stage) {
  stage.rewrite_exprs([&](const Expr& node) { return read_known(node); });
  if (auto elements = evaluate(stage)) {
    known_[stage.output()] = *elements;
    if (std::ranges::all_of(*elements, is_const)) {
      graph_.constants.emplace(stage.output(), to_array(stage.output(), *elements));
      return;
    }
  }
  graph_.stages.push_back(std::move(stage));
}

std::vector<Tensor> GraphBuilder::add(const std::vector<Tensor>& results, const std::string& origin) {
  for (Stage& stage : collect_stages(results)) {
    if (!added_.insert(stage.output()).second) continue;
    stage.origins = {origin};
    add_stage(std::move(stage));
  }
  return map(results, without_definition);
}

void GraphBuilder::require(const Expr& condition, const std::string& message) {
  const Expr simplified = simplify(condition);
  if (is_false(simplified)) fail("{}", message);
  const auto is_same = [&](const Requirement& other) { return equal(other.condition, simplified); };
  if (!is_true(simplified) && std::ranges::none_of(graph_.requirements, is_same)) {
    graph_.requirements.push_back({simplified, message});
  }
}

void GraphBuilder::output(const std::string& name, const Tensor& tensor) {
  // The copy makes an output that is an input, a constant or another output like any other. Fusion removes
  // the rest.
  const Stage& copy = graph_.stages.emplace_back(copy_stage(tensor, name.empty() ? "output" : name));
  graph_.outputs.push_back({name, copy.output()});
}

Graph GraphBuilder::finish() && {
  remove_dead_stages(graph_);
  return std::move(graph_);
}

}  // namespace kiln
