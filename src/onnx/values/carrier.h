#pragma once

#include <limits>
#include <span>
#include <string>

#include "graph/draft/draft.h"
#include "onnx/values/value.h"

namespace kiln::onnx {

/// How a loop holds one carried value in tensors of fixed ranks. It has room for each kind of value that it
/// has been shown, and, if those are several, a scalar that says which is in use.
class Carrier {
 public:
  /// `name` is the value's in messages, and `origin` the loop's.
  Carrier(const Value& initial, std::string name, std::string origin);

  /// Makes room for what a trip leaves. Returns whether it had to, so that the loop must be written again.
  bool admit(const Value& value);

  /// `value` has been admitted.
  Tensors take_apart(GraphDraft& draft, const Value& value) const;
  /// Takes the value's tensors off the front of `tensors`.
  Value put_together(GraphDraft& draft, std::span<const Tensor>& tensors) const;

 private:
  bool admit_alternative(const Value& value);
  bool admit_sequence(Value& kind, const Value& sequence) const;
  size_t kind_for(const Value& value) const;

  std::string name_;
  std::string origin_;
  /// Identities rise in order of creation, so a dimension with a later one was made inside the body.
  int64_t beginning_ = next_id();
  /// A sample of each kind of value that there is room for. At most one is a sequence.
  Values kinds_;
  size_t most_kinds_ = std::numeric_limits<size_t>::max();
};

}  // namespace kiln::onnx
