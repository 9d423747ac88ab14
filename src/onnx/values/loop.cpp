#include "onnx/values/loop.h"

#include "onnx/values/carrier.h"
#include "onnx/values/split.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// A trip has left a kind of value for which the loop had no room.
class Outgrown : public std::exception {};

}  // namespace

Values loop_over_values(Node& node, const Expr& trips, const Values& initial,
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
  // What follows the carried tensors stays as it is.
  const auto put_together = [&](std::span<const Tensor> tensors) {
    Values values =
        map(carriers, [&](const Carrier& carrier) { return carrier.put_together(node.draft(), tensors); });
    append(values, tensors);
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
    }
  }
}

}  // namespace kiln::onnx
