#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/builder.h"
#include "onnx/model.h"
#include "onnx/tensor_reader.h"
#include "support/error.h"

namespace kiln::onnx {

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;

/// A node as the function that imports it sees it. It records what is asked for, so that no input or
/// attribute can be ignored by mistake.
class Node {
 public:
  /// An input that is left out is undefined.
  Node(const NodeProto& proto, std::vector<Tensor> inputs, int64_t opset, GraphBuilder& builder,
       TensorReader& tensors);

  int64_t opset() const { return opset_; }
  /// The operator's name in lower case, for a stage that does all its work.
  std::string stage_name() const;

  size_t output_count() const { return proto_.outputs.size(); }
  bool has_output(size_t index) const { return index < output_count() && !proto_.outputs[index].empty(); }

  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index].defined(); }
  Tensor input(size_t index);
  Tensor optional_input(size_t index) { return has_input(index) ? input(index) : Tensor(); }
  /// All of them; there is at least one.
  std::vector<Tensor> inputs();

  /// The only element of an input, which may be read at run time.
  Expr scalar(size_t index);

  /// The value of an input that has one element, if that is a constant.
  std::optional<double> constant_scalar(size_t index);

  // Inputs that decide a shape, and so must be known at compile time.

  /// Constants, or expressions over symbolic dimensions.
  std::vector<Expr> values(size_t index);
  Expr value(size_t index);
  /// The same, as int64.
  Shape extents(size_t index);
  /// Constants alone.
  Ints ints(size_t index);

  /// A list that was an attribute until opset `since` made it an input. Empty if it is left out.
  Ints ints_or_attribute(size_t index, std::string_view name, int64_t since);

  // Attributes are int64_t, double, std::string_view, Ints, Reals or EncodedTensor.

  template <typename Value>
  std::optional<Value> find(std::string_view name) {
    const AttributeValue* attribute = take_attribute(name);
    if (attribute == nullptr) return std::nullopt;
    if (const auto* value = std::get_if<Value>(attribute)) return *value;
    fail("the attribute '{}' has the wrong type", name);
  }

  template <typename Value>
  Value required(std::string_view name) {
    if (auto value = find<Value>(name)) return *std::move(value);
    fail("the attribute '{}' is missing", name);
  }

  int64_t integer(std::string_view name, int64_t otherwise) {
    return find<int64_t>(name).value_or(otherwise);
  }
  double real(std::string_view name, double otherwise) { return find<double>(name).value_or(otherwise); }
  bool flag(std::string_view name, bool otherwise = false) { return integer(name, otherwise ? 1 : 0) != 0; }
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

  Array decode(const EncodedTensor& tensor) { return tensors_.read(tensor); }
  Tensor add_constant(Array data);

  /// Fails if there is an input or attribute that was never asked for.
  void check_all_used() const;

 private:
  const AttributeValue* take_attribute(std::string_view name);
  void check_single(size_t index);

  const NodeProto& proto_;
  std::vector<Tensor> inputs_;
  int64_t opset_;
  GraphBuilder& builder_;
  TensorReader& tensors_;
  std::vector<bool> used_inputs_;
  std::vector<bool> used_attributes_;
};

}  // namespace kiln::onnx
