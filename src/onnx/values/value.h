#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "ops/indexing/ragged.h"
#include "support/function_ref.h"

namespace kiln::onnx {

// What a name in an ONNX graph may stand for. The compiler knows only tensors of fixed ranks, so all the
// others end in this front end.

using Tensors = std::vector<Tensor>;

/// An optional that is absent. One that is present is just its element.
struct Nothing {};

/// A sequence whose length is known when compiling. Any other is an `ops::Ragged`.
struct List {
  DType dtype;
  Tensors elements;
};

struct Alternative;

/// One of several values, none a choice itself, that no single tensor could hold: of different ranks, say.
/// In any run, the condition of exactly one holds.
using Choice = std::vector<Alternative>;

/// The default, an undefined tensor, is an input that is left out.
struct Value : std::variant<Tensor, Nothing, List, ops::Ragged, Choice> {
  using variant::variant;
  const variant& kind() const { return *this; }

  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind());
  }
  bool is_left_out() const { return as<Tensor>() != nullptr && !as<Tensor>()->defined(); }
  bool is_sequence() const { return as<List>() != nullptr || as<ops::Ragged>() != nullptr; }
};
using Values = std::vector<Value>;

struct Alternative {
  /// On dimensions.
  Expr condition;
  Value value;
};

/// A value that is no choice is its own only alternative.
Choice alternatives_of(const Value& value);
/// The inverse of `alternatives_of`.
Value one_of(Choice alternatives);

/// "a tensor", "a sequence" or "an absent optional".
std::string_view describe_kind(const Value& value);
/// Fails if it is anything else.
const Tensor& as_tensor(const Value& value, std::string_view what);
/// Of a tensor, or of a sequence's elements.
DType dtype_of(const Value& value);

Tensors tensors_of(const Value& value);
/// The same value with other tensors, which are asked for in the order of `tensors_of`.
Value map_tensors(const Value& value, FunctionRef<Tensor(const Tensor&)> replace);

/// A value of the same kind for where it is never read, with zeros in as few elements as its fixed extents
/// allow.
Value stand_in(const Value& value);

ops::Ragged as_ragged(const Value& sequence);

}  // namespace kiln::onnx
