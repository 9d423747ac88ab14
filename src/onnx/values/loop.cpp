// A loop of the graph carries tensors of fixed ranks, but ONNX's may carry sequences and optionals, and
// change a rank. A `Carrier` lays each such value out as tensors. If a trip leaves a kind of value that has
// no room there, the carrier grows and the body is imported again, until nothing changes.
#include "onnx/values/loop.h"

#include "onnx/values/carrier.h"
#include "onnx/values/split.h"
#include "ops/check.h"
#include "ops/views/generate.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// A trip has left a kind of value for which the loop had no room.
class Outgrown : public std::exception {};

/// The body does not fit its arguments. The loop is still valid in a run that makes no trip.
struct UnfitBody : Error {
  explicit UnfitBody(const Error& cause) : Error(cause) {}
};

/// As in ONNX Runtime, an extent that is left open is 0.
Shape declared_extents(const ValueInfo& row) {
  return map(row.shape.value_or(std::vector<Dimension>()), [](const Dimension& dimension) {
    return Expr(std::max<int64_t>(dimension.value.value_or(0), 0));
  });
}

/// After no trips, the extents of a row that are not constant are those that the body declares.
Tensor with_declared_rows(const Tensor& stack, const ValueInfo& row) {
  const Expr is_empty = stack.shape()[0] == 0;
  if (can_prove(~is_empty)) return stack;
  Shape declared = declared_extents(row);
  if (declared.size() + 1 != stack.rank()) declared.assign(stack.rank() - 1, 0);
  Shape shape = stack.shape();
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    if (!is_const(shape[axis])) shape[axis] = simplify(select(is_empty, declared[axis - 1], shape[axis]));
  }
  return equal(shape, stack.shape()) ? stack : compute(shape, stack, "rows");
}

Values after_no_trips(Values initial, const std::vector<ValueInfo>& rows) {
  for (const ValueInfo& row : rows) {
    const Shape shape = concatenated(to_shape({0}), declared_extents(row));
    initial.emplace_back(ops::full(shape, constant(element_type(row.element_type), 0)));
  }
  return initial;
}

}  // namespace

Values import_body(Node& node, const GraphProto& body, const Values& arguments) {
  try {
    return node.import_subgraph(body, arguments);
  } catch (const Error& error) {
    if (!is_misfit(error)) throw;
    throw UnfitBody(error);
  }
}

Values loop_over_values(Node& node, const Expr& trips, const Values& initial,
                        const std::vector<ValueInfo>& rows,
                        FunctionRef<Trip(const Expr& step, const Values& carried)> body) {
  const auto possible = [&](const Value& value) { return still_possible(node.draft(), value, node.label()); };
  std::vector<Carrier> carriers;
  for (const Value& value : initial) {
    carriers.emplace_back(possible(value), fmt::format("carried value {}", carriers.size()), node.label());
  }
  const auto take_apart = [&](const Values& values) {
    Tensors tensors;
    for (size_t i = 0; i < values.size(); ++i)
      append(tensors, carriers[i].take_apart(node.draft(), values[i]));
    return tensors;
  };
  // What follows the carried tensors is the stacked rows.
  const auto put_together = [&](std::span<const Tensor> tensors) {
    Values values =
        map(carriers, [&](const Carrier& carrier) { return carrier.put_together(node.draft(), tensors); });
    for (size_t i = 0; i < tensors.size(); ++i) values.emplace_back(with_declared_rows(tensors[i], rows[i]));
    return values;
  };
  const auto over_tensors = [&](const Expr& step, const Tensors& carried) {
    const Trip trip = body(step, put_together(carried));
    bool has_outgrown = false;
    for (size_t i = 0; i < carriers.size(); ++i) has_outgrown |= carriers[i].admit(possible(trip.carried[i]));
    if (has_outgrown) throw Outgrown();
    return Iteration{take_apart(trip.carried), trip.rows, trip.goes_on};
  };
  while (true) {
    try {
      return put_together(
          node.draft().add(node.loop(trips, take_apart(initial), over_tensors), node.label()));
    } catch (const Outgrown&) {
      continue;
    } catch (const UnfitBody& unfit) {
      if (contains(map(rows, &ValueInfo::element_type), 0)) fail("{}", unfit.what());
      ops::require(trips <= 0, "{}", unfit.what());
      return after_no_trips(initial, rows);
    }
  }
}

}  // namespace kiln::onnx
