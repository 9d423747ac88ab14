#include "graph/draft/draft.h"

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "compute/loop_nests.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// Every point of the axes in row-major order, if there are few.
std::optional<std::vector<Indices>> few_points(const std::vector<Axis>& axes) {
  const Shape shape = extents_of(axes);
  const auto count = element_count(shape).as_int();
  if (!count || *count > GraphDraft::kMaxTracked) return std::nullopt;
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

Tensor GraphDraft::input(const Buffer& buffer) {
  beginning_ = next_id();
  definitions_.emplace(buffer, Definition{.owner = this, .is_port = true});
  return graph_.inputs.emplace_back(Port{buffer.name(), buffer}).buffer;
}

Tensor GraphDraft::constant(const std::string& name, Array data) {
  const Buffer buffer = placeholder(to_shape(data.shape()), data.dtype(), name);
  return constant(buffer, std::move(data));
}

Tensor GraphDraft::constant(const Buffer& buffer, Array data) {
  definitions_.emplace(buffer, Definition{.owner = this, .is_fixed = true});
  graph_.constants.emplace(buffer, std::move(data));
  return buffer;
}

const GraphDraft::Definition* GraphDraft::find_definition(const Buffer& buffer) const {
  if (const auto found = definitions_.find(buffer); found != definitions_.end()) return &found->second;
  return outer_ != nullptr ? outer_->find_definition(buffer) : nullptr;
}

const Stage* GraphDraft::producer(const Buffer& buffer) const {
  const Definition* definition = find_definition(buffer);
  if (definition == nullptr || !definition->stage) return nullptr;
  return &definition->owner->graph_.stages[*definition->stage];
}

const std::vector<Expr>* GraphDraft::find_elements(const Buffer& buffer, int64_t most) {
  if (outer_ != nullptr && !definitions_.contains(buffer)) return outer_->find_elements(buffer, most);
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

std::optional<std::vector<Expr>> GraphDraft::elements(const Tensor& tensor) {
  if (const auto* found = find_elements(tensor, std::numeric_limits<int64_t>::max())) return *found;
  if (is_empty(tensor)) return std::vector<Expr>();
  return std::nullopt;
}

/// The element that a load names, if that is known; otherwise the node itself.
Expr GraphDraft::read_known(const Expr& node) {
  const auto* elements = node->op == Op::Load ? find_elements(node->buffer(), kMaxTracked) : nullptr;
  if (elements == nullptr) return node;
  if (elements->size() == 1) return elements->front();
  // A read that a guard keeps from running may be out of bounds.
  const int64_t position = linearize(node->operands, node->buffer().shape()).as_int().value_or(-1);
  return position >= 0 && std::cmp_less(position, elements->size()) ? (*elements)[position] : node;
}

std::optional<std::vector<Expr>> GraphDraft::evaluate(const Stage& stage) {
  const auto is_known = [&](const Buffer& input) { return find_elements(input, kMaxTracked) != nullptr; };
  if (stage.values().size() != 1 || !std::ranges::all_of(stage.inputs(), is_known)) return std::nullopt;
  const std::vector<Axis> axes = stage.all_axes();
  const auto points = few_points(axes);
  if (!points || points->empty()) return std::nullopt;

  const auto steps = static_cast<size_t>(element_count(extents_of(stage.reduce_axes())).as_int().value());
  std::vector<Expr> elements;
  for (size_t i = 0; i < points->size(); ++i) {
    const Expr at_point = substitute(stage.value(), pair_up(vars_of(axes), (*points)[i]));
    Expr value = rewrite(at_point, [&](const Expr& node) { return read_known(node); });
    if (i % steps == 0) elements.push_back(stage.is_map() ? value : stage.reduction().reducer->identity[0]);
    if (!stage.is_map()) value = (*stage.reduction().reducer)({elements.back()}, {value})[0];
    elements.back() = cast(value.dtype(), simplify(value));
    if (elements.back()->reads_memory || elements.back()->size > kLargestTracked) return std::nullopt;
  }
  return elements;
}

void GraphDraft::add_stage(Stage stage) {
  stage.rewrite_exprs([&](const Expr& node) { return read_known(node); });
  if (auto elements = evaluate(stage)) {
    known_[stage.output()] = *elements;
    if (std::ranges::all_of(*elements, is_const)) {
      definitions_.emplace(stage.output(), Definition{.owner = this, .is_fixed = true});
      graph_.constants.emplace(stage.output(), to_array(stage.output(), *elements));
      return;
    }
  }
  append_stage(std::move(stage));
}

void GraphDraft::append_stage(Stage stage) {
  const auto is_fixed = [&](const Buffer& input) {
    const Definition* definition = find_definition(input);
    KILN_ASSERT(definition != nullptr);
    return definition->is_fixed;
  };
  const Definition definition{
      .owner = this,
      .stage = graph_.stages.size(),
      .is_fixed = !stage.is_host() && std::ranges::all_of(stage.inputs(), is_fixed) && !stage.is_symbolic(),
      .is_port = stage.is_host()};
  for (const Buffer& output : stage.outputs) definitions_.emplace(output, definition);
  graph_.stages.push_back(std::move(stage));
}

std::vector<Tensor> GraphDraft::add(const std::vector<Tensor>& results, const std::string& origin) {
  for (Stage& stage : collect_stages(results)) {
    if (find_definition(stage.output()) != nullptr) continue;
    GraphDraft* home = this;
    while (home->outer_ != nullptr && stage.output()->id < home->beginning_) home = home->outer_;
    stage.origins = {origin};
    home->add_stage(std::move(stage));
  }
  return map(results, without_definition);
}

void GraphDraft::add_control(std::vector<HostStep> steps, const std::vector<Buffer>& outputs,
                             const std::string& origin) {
  // Bad data would otherwise show first as a strange size, or as a loop that does not end.
  append_data_checks();
  Stage stage = control_stage(std::move(steps), outputs);
  stage.origins = {origin};
  append_stage(std::move(stage));
}

bool GraphDraft::is_unchecked(const Expr& condition) {
  if (index_of(required_, condition) < required_.size()) return false;
  required_.push_back(condition);
  return true;
}

void GraphDraft::require(Requirement requirement) {
  const Expr condition = requirement.condition = simplify(requirement.condition);
  if (is_false(condition)) fail("{}", requirement.message.text());
  if (is_true(condition) || !is_unchecked(condition)) return;
  const auto is_late = [&](const Expr& size) {
    return uses_dim_since(size, beginning_) || uses_any(size, read_sizes_);
  };
  if (is_late(condition) ||
      std::ranges::any_of(requirement.message.details(), is_late, &Message::Detail::number)) {
    append_stage(control_stage({std::move(requirement)}, {}));
  } else {
    graph_.requirements.push_back(std::move(requirement));
  }
}

void GraphDraft::require_of_data(const Tensor& fault, const Expr& found, Requirement requirement) {
  data_checks_.emplace_back(SizeRead{as_port(fault), found});
  data_checks_.emplace_back(std::move(requirement));
}

void GraphDraft::append_data_checks() {
  if (!data_checks_.empty()) append_stage(control_stage(std::exchange(data_checks_, {}), {}));
}

void GraphDraft::output(const Buffer& destination, const Tensor& tensor, const Expr& rank) {
  // The copy makes an output that is an input, a constant or another output like any other. Fusion removes
  // the rest, or shared storage does.
  Stage copy = copy_stage(tensor, "output");
  copy.outputs = {edited(destination, [&](TensorNode& node) {
    node.shape = copy.output().shape();
    if (node.name.empty()) node.name = copy.output().name();
  })};
  graph_.outputs.push_back({destination.name(), copy.output(), rank});
  graph_.stages.push_back(std::move(copy));
}

Expr GraphDraft::random_key() {
  if (outer_ != nullptr) return outer_->random_key();
  if (!graph_.random_key.defined()) graph_.random_key = dim("random_key", 0, (int64_t{1} << 60) - 1);
  return graph_.random_key;
}

Graph GraphDraft::finish() && {
  append_data_checks();
  remove_dead_stages(graph_);
  if (outer_ != nullptr) capture_outer_tensors();
  return std::move(graph_);
}

}  // namespace kiln
