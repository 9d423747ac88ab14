#pragma once

#include <string>
#include <string_view>

#include "graph/draft/draft.h"

namespace kiln {

// Checks of the values in a tensor, such as a Gather's indices. A bad constant fails the compile, and other
// bad data fails the run. A kernel cannot fail, so operators still keep every access in bounds, and a run
// learns of the fault afterwards.

/// The node of the user's model that has the rule.
struct CheckedNode {
  /// For profiles.
  std::string label;
  /// For errors.
  std::string description;
};

/// Each element, as an integer, must lie in [low, high], where `low` is at most 0. `what` names one element
/// as a user would: "the label".
void require_range(GraphDraft& draft, const CheckedNode& node, const Tensor& values, const Expr& low,
                   const Expr& high, std::string_view what);

/// An integer divisor must not be zero.
void require_divisor(GraphDraft& draft, const CheckedNode& node, const Tensor& divisor);

}  // namespace kiln
