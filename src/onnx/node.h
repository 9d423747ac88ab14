#pragma once

#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/draft/control_flow.h"
#include "onnx/model.h"
#include "onnx/tensor_reader.h"
#include "onnx/values/value.h"
#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln::onnx {

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;
using Texts = std::vector<std::string_view>;

class GraphScope;

/// How errors name a node: "node 'embed' (Gather)".
std::string describe_node(std::string_view label, const NodeProto& proto);

/// A node as the function that imports it sees it. It records what is asked for, so that no input or
/// attribute can be ignored by mistake.
class Node {
 public:
  static constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max();

  Node(const NodeProto& proto, Values inputs, GraphScope& scope);

  int64_t opset() const { return opset_; }
  const std::string& label() const { return label_; }
  std::string description() const { return describe_node(label_, proto_); }
  /// The operator's name in lower case, for a stage that does all its work.
  std::string stage_name() const;

  size_t output_count() const { return proto_.outputs.size(); }
  bool has_output(size_t index) const { return index < output_count() && !proto_.outputs[index].empty(); }

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && !inputs_[index].is_left_out(); }
  /// Some exporters write an empty tensor for an input that they leave out.
  bool has_nonempty_input(size_t index);
  Tensor input(size_t index);
  Tensor optional_input(size_t index) { return has_input(index) ? input(index) : Tensor(); }
  /// All of them; there is at least one.
  std::vector<Tensor> inputs();

  /// An input of any kind, which may be a choice.
  Value operand(size_t index);
  /// An input of any kind but a choice, whose alternative is picked by `decided`.
  const Value& decided_operand(size_t index);

  /// Whether a condition on dimensions holds. If only a run can tell, the node is imported for both answers.
  bool decide(const Expr& condition);
  /// The alternative that a value has. If only a run can tell, the node is imported for each.
  Value decided(const Value& value);
  /// Calls `body`, and again for both answers to each such question. That is done for every node as a whole,
  /// but a question about one trip of a loop must be answered inside it.
  Values in_every_case(FunctionRef<Values()> body);

  /// The only element of an input, which may be read at run time.
  Expr scalar(size_t index);

  /// The value of an input that has one element, if that is a constant.
  std::optional<double> constant_scalar(size_t index);

  // Inputs that decide a shape or an axis. If one follows from short inputs of the model, these throw
  // NeedsInputsError, so that the model is specialised on them.

  /// Requires that a list of open length has this one, and gives it that length from here on.
  void settle_length(size_t index, int64_t length);

  /// The elements of an input, which must be constants or expressions over dimensions.
  std::vector<Expr> known_values(size_t index);
  /// Like `known_values`, but an integer that is computed from data becomes a dimension that each run reads.
  std::vector<Expr> values(size_t index);
  /// `values` for an input of one element.
  Expr value(size_t index);
  /// `values` for an input of integers, as int64.
  Shape extents(size_t index);
  /// The elements of an input of integers, which must be constants. This is for axes and steps.
  Ints ints(size_t index);

  /// An int64 tensor expression, such as one over `scalar`s, as an extent from 0 to `most`.
  Expr size(const Expr& value, int64_t most = kLargestSize);

  // These never specialise the model. What is not known when compiling, each run reads into a dimension.

  /// An int64 tensor expression as an extent from 0 to `most`.
  Expr read_size(const Expr& value, int64_t most = kLargestSize);
  /// An integer tensor expression, which may be negative, as an expression over dimensions.
  Expr read_integer(const Expr& value);
  /// A boolean tensor expression as a condition on dimensions, which `decide` and `ops::require` can take.
  Expr read_truth(const Expr& condition);
  /// `read_size` for the operators whose results are as long as the data makes them.
  ops::CountReader count_reader();

  /// Replaces each load in a tensor expression by the element's formula, wherever that is known.
  Expr trace(const Expr& value);

  /// A list that was an attribute until opset `since` made it an input. Empty if it is left out.
  Ints ints_or_attribute(size_t index, std::string_view name, int64_t since);

  // Attributes are int64_t, double, std::string_view, Ints, Reals, Texts, EncodedTensor or Subgraph.

  template <typename Value>
  std::optional<Value> find(std::string_view name) {
    const AttributeValue* attribute = take_attribute(name);
    if (attribute == nullptr) return std::nullopt;
    if (const auto* value = std::get_if<Value>(attribute)) return *value;
    fail<MalformedModelError>("the attribute '{}' has the wrong type", name);
  }

  template <typename Value>
  Value required(std::string_view name) {
    if (auto value = find<Value>(name)) return *std::move(value);
    fail<MalformedModelError>("the attribute '{}' is missing", name);
  }

  int64_t integer(std::string_view name, int64_t otherwise) {
    return find<int64_t>(name).value_or(otherwise);
  }
  double real(std::string_view name, double otherwise) { return find<double>(name).value_or(otherwise); }
  bool flag(std::string_view name, bool otherwise = false) { return integer(name, otherwise ? 1 : 0) != 0; }
  /// An attribute that names an element type. Some writers give 0 for the default.
  DType type(std::string_view name, DType otherwise) {
    const int64_t code = integer(name, 0);
    return code == 0 ? otherwise : element_type(code);
  }
  Ints list(std::string_view name) { return find<Ints>(name).value_or(Ints()); }

  /// What a string attribute stands for. The first choice is the default.
  template <typename Meaning>
  Meaning choice(std::string_view name, std::initializer_list<std::pair<std::string_view, Meaning>> choices) {
    const std::string_view text = find<std::string_view>(name).value_or(choices.begin()->first);
    for (const auto& [spelling, meaning] : choices) {
      if (spelling == text) return meaning;
    }
    fail<UnsupportedError>("the attribute '{}' is '{}', which is not supported", name, text);
  }

  /// For an attribute or an input that cannot affect the result.
  void ignore(std::string_view name) { take_attribute(name); }
  void ignore_input(size_t index) { optional_input(index); }

  Array decode(const EncodedTensor& tensor);
  Tensor add_constant(Array data);

  /// What the key of the node's random numbers is made from. Each trip of a loop has its own, and without a
  /// seed so has each node and each run.
  std::vector<Expr> random_words(std::optional<int64_t> seed);

  // Control flow.

  /// The draft that the node is writing to. Inside `loop` that is the body's.
  GraphDraft& draft() const { return *draft_; }
  /// Adds the stages behind a tensor, so that a subgraph may be given it.
  Tensor add(const Tensor& tensor) { return draft_->add({tensor}, label_)[0]; }
  Values import_subgraph(const GraphProto& graph, const Values& arguments);
  /// While one lives, random operators take the step into their keys.
  class TripOfLoop {
   public:
    TripOfLoop(Node& node, const Expr& step);
    TripOfLoop(const TripOfLoop&) = delete;
    TripOfLoop& operator=(const TripOfLoop&) = delete;
    ~TripOfLoop() { steps_.pop_back(); }

   private:
    std::vector<Expr>& steps_;
  };
  /// See `add_loop`. The body may read any tensor from before the call, which is computed only once.
  std::vector<Tensor> loop(
      const Expr& trips, const std::vector<Tensor>& initial,
      const std::function<Iteration(const Expr& step, const std::vector<Tensor>&)>& body);

  /// Fails if there is an input or attribute that was never asked for.
  void check_all_used() const;

 private:
  const AttributeValue* take_attribute(std::string_view name);
  Values in_every_case(FunctionRef<Values()> body, std::vector<Expr>& questions);
  auto within(GraphDraft& inner, const auto& body);
  void check_single(size_t index);
  void check_integers(size_t index);
  Tensor list_input(size_t index);
  void ask_for_settings(const std::vector<Expr>& traced);

  const NodeProto& proto_;
  Values inputs_;

  GraphScope& scope_;
  int64_t opset_;
  std::string label_;
  GraphDraft* draft_;

  std::vector<bool> used_inputs_;
  std::vector<bool> used_attributes_;
};

}  // namespace kiln::onnx
