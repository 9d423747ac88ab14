#pragma once

#include <string>
#include <typeinfo>

#include "graph/draft/draft.h"
#include "kiln/error.h"
#include "onnx/values/value.h"

namespace kiln::onnx {

/// Adds the stages behind the values' tensors, and returns the values with placeholders in their place.
Values add_values(GraphDraft& draft, const Values& values, const std::string& origin);

/// Whether an error says that a node does not fit the shapes or the types that it is given, so that others
/// might do. One of a narrower kind, such as a damaged weight or a lack of memory, does not.
inline bool is_misfit(const Error& error) { return typeid(error) == typeid(Error); }

/// Imports `body` once where a condition on dimensions holds and once where it does not, and joins the
/// results. Those that differ in kind or rank become choices:
///
///     y = Squeeze(x: [n, 5])      ->      y = [5] if n == 1, and otherwise [n, 5]
///     z = Conv(y), which takes only one of them, and so has a run check that it is that one
///     z = Size(y), which takes both, and is one tensor again
///
/// `context` starts the message of such a check.
Values split(GraphDraft& draft, const Expr& condition, FunctionRef<Values(GraphDraft&)> body,
             const std::string& origin, const std::string& context);

/// What `lay_out` makes of whichever alternative a run has. It must give each the same types and ranks.
Tensors collapse(GraphDraft& draft, const Value& value, FunctionRef<Tensors(const Value&)> lay_out,
                 const std::string& origin);

/// The value without the alternatives that the draft's facts rule out.
Value still_possible(GraphDraft& draft, const Value& value, const std::string& origin);

/// Whether the two hold tensors of the same ranks in the same arrangement.
bool is_same_kind(const Value& a, const Value& b);

}  // namespace kiln::onnx
