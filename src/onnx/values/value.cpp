#include "onnx/values/value.h"

#include "ir/expr.h"
#include "ops/views/generate.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::onnx {

Choice alternatives_of(const Value& value) {
  return value.as<Choice>() != nullptr ? *value.as<Choice>() : Choice{{true, value}};
}

Value one_of(Choice alternatives) {
  if (alternatives.size() == 1) return std::move(alternatives[0].value);
  return alternatives;
}

std::string_view describe_kind(const Value& value) {
  if (value.is_sequence()) return "a sequence";
  return value.as<Nothing>() != nullptr ? "an absent optional" : "a tensor";
}

const Tensor& as_tensor(const Value& value, std::string_view what) {
  if (const auto* tensor = value.as<Tensor>()) return *tensor;
  fail("{} must be a tensor, but is {}", what, describe_kind(value));
}

DType dtype_of(const Value& value) {
  return value.as<List>() != nullptr ? value.as<List>()->dtype : tensors_of(value).at(0).dtype();
}

Tensors tensors_of(const Value& value) {
  Tensors tensors;
  map_tensors(value, [&](const Tensor& tensor) { return tensors.emplace_back(tensor); });
  return tensors;
}

Value map_tensors(const Value& value, FunctionRef<Tensor(const Tensor&)> replace) {
  return std::visit(
      Overloaded{[&](const Tensor& tensor) -> Value { return replace(tensor); },
                 [](Nothing) -> Value { return Nothing(); },
                 [&](const List& list) -> Value { return List{list.dtype, map(list.elements, replace)}; },
                 [&](ops::Ragged list) -> Value {
                   list.padded = replace(list.padded);
                   list.shapes = replace(list.shapes);
                   return list;
                 },
                 [&](Choice choice) -> Value {
                   for (Alternative& each : choice) each.value = map_tensors(each.value, replace);
                   return choice;
                 }},
      value.kind());
}

Value stand_in(const Value& value) {
  return map_tensors(value, [](const Tensor& tensor) {
    const Shape shape = map(tensor.shape(), [](const Expr& extent) { return is_const(extent) ? extent : 0; });
    return ops::full(shape, constant(tensor.dtype(), 0));
  });
}

ops::Ragged as_ragged(const Value& sequence) {
  const auto* list = sequence.as<List>();
  if (list == nullptr) return std::get<ops::Ragged>(sequence.kind());
  return list->elements.empty() ? ops::empty_ragged(list->dtype, {}) : ops::to_ragged(list->elements);
}

}  // namespace kiln::onnx
