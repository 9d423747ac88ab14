#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/broadcast.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// Whether an extent is a dimension that each run reads from data. No other dimension can be negative.
bool is_read(const Expr& extent) { return is_dim(extent) && !can_prove(extent >= 0); }

/// An extent that is read may turn out to be -1 or 0, which are special to Reshape. This selects their
/// meanings.
Shape resolve_read_extents(Shape shape, const Shape& from, bool zero_copies) {
  std::vector<size_t> read;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_read(shape[axis])) continue;
    read.push_back(axis);
    if (zero_copies && axis < from.size()) shape[axis] = select(shape[axis] == 0, from[axis], shape[axis]);
  }
  if (std::ranges::any_of(shape, [](const Expr& extent) { return is_int(extent, -1); })) return shape;
  const Expr rest = element_count(from) / -element_count(shape);
  for (const size_t axis : read) shape[axis] = select(shape[axis] == -1, rest, shape[axis]);
  return shape;
}

Tensor import_reshape(Node& node) {
  const Tensor x = node.input(0);
  Shape shape = node.extents(1);
  if (node.flag("allowzero")) return ops::reshape(x, resolve_read_extents(shape, x.shape(), false));

  // A zero copies the input's extent.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_int(shape[axis], 0)) {
      if (axis >= x.rank()) {
        fail("the 0 at position {} has no extent of {} to copy", axis, describe(x.shape()));
      }
      shape[axis] = x.shape()[axis];
    } else if (axis < x.rank() && !is_read(shape[axis]) && !can_prove_equal(shape[axis], x.shape()[axis])) {
      // A symbolic extent might be 0 too. Such a run is refused, since copying there would put a select in
      // every later shape.
      ops::require((shape[axis] != 0) | (x.shape()[axis] == 0),
                   "the extent {} is 0, which would stand for {} here", shape[axis], x.shape()[axis]);
    }
  }
  return ops::reshape(x, resolve_read_extents(shape, x.shape(), true));
}

Tensor import_flatten(Node& node) {
  const Tensor x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  return ops::flatten(x, std::cmp_equal(axis, x.rank()) ? x.rank() : ops::resolve_axis(axis, x.rank()));
}

Tensor import_transpose(Node& node) {
  const Tensor x = node.input(0);
  ops::Axes reversed = ops::axes_from(0, x.rank());
  std::ranges::reverse(reversed);
  return ops::transpose(x, node.find<Ints>("perm").value_or(reversed));
}

ops::Axes unit_axes(Node& node, const Shape& shape) {
  return filter(ops::axes_from(0, shape.size()), [&](int64_t axis) { return node.decide(shape[axis] == 1); });
}

Tensor import_squeeze(Node& node) {
  const Tensor x = node.input(0);
  const ops::Axes axes = node.ints_or_attribute(1, "axes", 13);
  return ops::squeeze(x, axes.empty() ? unit_axes(node, x.shape()) : axes);
}

Tensor import_unsqueeze(Node& node) {
  return ops::unsqueeze(node.input(0), node.opset() < 13 ? node.required<Ints>("axes") : node.ints(1));
}

Tensor import_expand(Node& node) {
  const Tensor x = node.input(0);
  return ops::broadcast_to(x, ops::broadcast_shapes(x.shape(), node.extents(1)));
}

Outputs import_split(Node& node) {
  const Tensor x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const auto count = static_cast<int64_t>(node.output_count());
  if (count == 0 || node.integer("num_outputs", count) != count) {
    fail("num_outputs differs from its {} outputs", count);
  }

  Shape lengths = node.has_input(1) ? node.extents(1) : to_shape(node.list("split"));
  if (lengths.empty()) {
    const Expr& extent = x.shape()[ops::resolve_axis(axis, x.rank())];
    lengths.assign(node.output_count(), simplify(ceil_div(extent, count)));
    // From opset 18 on, the last part may be shorter.
    if (node.opset() >= 18) lengths.back() = simplify(extent - lengths.front() * (count - 1));
  }
  if (std::ssize(lengths) != count) fail("there are {} lengths for {} outputs", lengths.size(), count);
  return ops::split(x, axis, lengths);
}

OperatorImporter block_move(Tensor (*move)(const Tensor&, int64_t, ops::BlockOrder)) {
  return [=](Node& node) {
    using enum ops::BlockOrder;
    const auto order = node.choice<ops::BlockOrder>("mode", {{"DCR", PlaceFirst}, {"CRD", DepthFirst}});
    return move(node.input(0), node.required<int64_t>("blocksize"), order);
  };
}

}  // namespace

OperatorTable shape_operators() {
  return {
      {"Concat", [](Node& node) { return ops::concat(node.inputs(), node.required<int64_t>("axis")); }},
      {"DepthToSpace", block_move(ops::depth_to_space)},
      {"Expand", import_expand},
      {"Flatten", import_flatten},
      {"Reshape", import_reshape},
      {"SpaceToDepth", block_move(ops::space_to_depth)},
      {"Split", import_split},
      {"Squeeze", import_squeeze},
      {"Tile", [](Node& node) { return ops::tile(node.input(0), node.extents(1)); }},
      {"Transpose", import_transpose},
      {"Unsqueeze", import_unsqueeze},
  };
}

}  // namespace kiln::onnx
