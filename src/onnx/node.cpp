// How one node is imported when it asks a question that only a run can answer.
//
// An importer calls `decide(condition)`. If the branches round the node do not settle that, `decide` throws,
// and `in_every_case` calls the importer again on each side of a fork, where the answer is known. The results
// are then joined (values/split.h). This one mechanism serves If, a Squeeze with no axes, and every reader of
// a `Choice`.
//
// Forking one node at a time keeps the work linear. Forking the rest of the graph would double it for each
// question.
#include "onnx/node.h"

#include <cctype>

#include "onnx/scope.h"
#include "onnx/values/split.h"
#include "ops/check.h"
#include "support/containers.h"
#include "support/scope_exit.h"

namespace kiln::onnx {

namespace {

constexpr size_t kMostCases = 32;

/// Abandons an attempt to import a node, which has asked about this condition.
struct Undecided : std::exception {
  explicit Undecided(Expr condition) : condition(std::move(condition)) {}
  Expr condition;
};

}  // namespace

std::string describe_node(std::string_view label, const NodeProto& proto) {
  return fmt::format("node '{}' ({})", label, proto.op_type);
}

Node::Node(const NodeProto& proto, Values inputs, GraphScope& scope)
    : proto_(proto),
      inputs_(std::move(inputs)),
      scope_(scope),
      opset_(scope.opset_for(proto)),
      label_(scope.label(proto)),
      draft_(&scope.draft()),
      used_inputs_(inputs_.size()),
      used_attributes_(proto.attributes.size()) {}

std::string Node::stage_name() const {
  std::string name(proto_.op_type);
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

Value Node::operand(size_t index) {
  if (!has_input(index)) fail<MalformedModelError>("input {} is missing", index);
  used_inputs_[index] = true;
  return inputs_[index];
}

Value Node::decided(const Value& value) {
  Value possible = still_possible(*draft_, value, label_);
  if (const auto* choice = possible.as<Choice>()) throw Undecided(choice->front().condition);
  return possible;
}

// The result replaces the input, so that a size that is read from it is recognised when the node is imported
// again.
const Value& Node::decided_operand(size_t index) { return inputs_.at(index) = decided(operand(index)); }

/// Calls `body` with the node writing to a nested draft. The inputs are restored afterwards, since what is
/// decided about them inside holds only there.
auto Node::within(GraphDraft& inner, const auto& body) {
  const ScopeExit leave([this, outer = std::exchange(draft_, &inner), inputs = inputs_] {
    draft_ = outer;
    inputs_ = inputs;
  });
  return body();
}

Values Node::in_every_case(FunctionRef<Values()> body) {
  std::vector<Expr> questions;
  return in_every_case(body, questions);
}

Values Node::in_every_case(FunctionRef<Values()> body, std::vector<Expr>& questions) {
  scope_.spend_node();
  try {
    return add_values(*draft_, body(), label_);
  } catch (const Undecided& question) {
    questions.push_back(question.condition);
    if (questions.size() == kMostCases) {
      throw ops::OpenSizeError(
          fmt::format("its ranks make more than {} cases, so some of its sizes must be known when compiling",
                      kMostCases),
          questions.front());
    }
    const auto on_one_side = [&](GraphDraft& side) {
      return within(side, [&] { return in_every_case(body, questions); });
    };
    return split(*draft_, question.condition, on_one_side, label_, description());
  }
}

Tensor Node::input(size_t index) {
  const Value& value = decided_operand(index);
  if (const auto* tensor = value.as<Tensor>()) return *tensor;
  return as_tensor(value, fmt::format("'{}'", proto_.inputs[index]));
}

bool Node::has_nonempty_input(size_t index) {
  return has_input(index) && decide(element_count(input(index).shape()) != 0);
}

bool Node::decide(const Expr& condition) {
  if (const auto truth = draft_->truth_of(condition)) return *truth;
  throw Undecided(simplify(condition));
}

std::vector<Tensor> Node::inputs() {
  std::vector<Tensor> all = {input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

void Node::check_single(size_t index) {
  const Shape shape = input(index).shape();
  ops::require(element_count(shape) == 1, "'{}' must have one element, but has the shape {}",
               proto_.inputs[index], shape);
}

Expr Node::scalar(size_t index) {
  check_single(index);
  return input(index)(Indices(input(index).rank(), 0));
}

std::optional<double> Node::constant_scalar(size_t index) {
  if (!is_int(element_count(input(index).shape()), 1)) return std::nullopt;
  const auto elements = draft_->elements(input(index));
  if (!elements || !is_const(elements->front())) return std::nullopt;
  return cast(DType::F64, elements->front())->value().real();
}

void Node::check_integers(size_t index) {
  if (!is_integer(input(index).dtype())) {
    fail("'{}' must hold integers, but is {}", proto_.inputs[index], to_string(input(index).dtype()));
  }
}

Ints Node::ints_or_attribute(size_t index, std::string_view name, int64_t since) {
  if (opset_ < since) return list(name);
  return has_input(index) ? ints(index) : Ints();
}

const AttributeValue* Node::take_attribute(std::string_view name) {
  const auto attribute = std::ranges::find(proto_.attributes, name, &Attribute::name);
  if (attribute == proto_.attributes.end()) return nullptr;
  used_attributes_[static_cast<size_t>(attribute - proto_.attributes.begin())] = true;
  return &attribute->value;
}

Array Node::decode(const EncodedTensor& tensor) { return scope_.tensors().read(tensor); }

Tensor Node::add_constant(Array data) { return scope_.draft().constant(label_, std::move(data)); }

std::vector<Expr> Node::random_words(std::optional<int64_t> seed) {
  Import& import = scope_.import();
  if (seed) return concatenated({*seed}, import.loop_steps);
  const Expr key = import.seed ? Expr(static_cast<int64_t>(*import.seed)) : draft_->random_key();
  return concatenated({key, import.random_nodes++}, import.loop_steps);
}

Values Node::import_subgraph(const GraphProto& graph, const Values& arguments) {
  return scope_.import_subgraph(graph, add_values(*draft_, arguments, label_), *draft_);
}

std::vector<Tensor> Node::loop(
    const Expr& trips, const std::vector<Tensor>& initial,
    const std::function<Iteration(const Expr&, const std::vector<Tensor>&)>& body) {
  const auto inside = [&](GraphDraft& inner, const Expr& step, const std::vector<Tensor>& carried) {
    const TripOfLoop trip(*this, step);
    return within(inner, [&] { return body(step, carried); });
  };
  return add_loop(*draft_, trips, initial, inside, label_);
}

Node::TripOfLoop::TripOfLoop(Node& node, const Expr& step) : steps_(node.scope_.import().loop_steps) {
  steps_.push_back(step);
}

void Node::check_all_used() const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (has_input(i) && !used_inputs_[i]) {
      fail<MalformedModelError>("the operator takes no input {} in opset {}", i, opset_);
    }
  }
  for (size_t i = 0; i < used_attributes_.size(); ++i) {
    if (used_attributes_[i]) continue;
    fail<UnsupportedError>("the attribute '{}' is not supported in opset {}", proto_.attributes[i].name,
                           opset_);
  }
}

}  // namespace kiln::onnx
