#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/sort.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"

namespace kiln::onnx {
namespace {

// A list of extents that was an attribute until opset `since`.
Shape read_extents(Node& node, size_t index, std::string_view name, int64_t since) {
  return node.opset() < since ? to_shape(node.required<Ints>(name)) : node.extents(index);
}

Tensor import_slice(Node& node) {
  Tensor result = node.input(0);
  ops::Axes axes = node.ints_or_attribute(3, "axes", 10);
  if (node.has_input(3) && !axes.empty()) {
    for (const size_t bounds : {1, 2}) node.settle_length(bounds, std::ssize(axes));
  }
  const Shape starts = read_extents(node, 1, "starts", 10);
  const Shape ends = read_extents(node, 2, "ends", 10);
  if (axes.empty()) axes = ops::axes_from(0, starts.size());
  const Ints steps = node.has_input(4) ? node.ints(4) : Ints(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("there are {} starts, {} ends, {} axes and {} steps", starts.size(), ends.size(), axes.size(),
         steps.size());
  }

  const std::vector<size_t> positions = ops::resolve_axes(axes, result.rank());
  for (size_t i = 0; i < starts.size(); ++i) {
    // Going backwards from before the first cell takes that cell here, and nothing in Python.
    const bool may_precede = steps[i] < 0 && !can_prove(starts[i] >= -1);
    const Expr start = may_precede ? simplify(max(starts[i], -result.shape()[positions[i]])) : starts[i];
    result = ops::slice(result, axes[i], start, ends[i], steps[i]);
  }
  return result;
}

Expr read_pad_value(Node& node) {
  const DType dtype = node.input(0).dtype();
  if (node.opset() < 11) return constant(dtype, node.real("value", 0));
  return node.has_nonempty_input(2) ? node.scalar(2) : constant(dtype, 0);
}

Tensor import_pad(Node& node) {
  using enum ops::PadMode;
  const Tensor x = node.input(0);
  const Shape amounts = read_extents(node, 1, "pads", 11);
  const auto axes =
      ops::resolve_axes(node.has_input(3) ? node.ints(3) : ops::axes_from(0, x.rank()), x.rank());
  if (amounts.size() != 2 * axes.size()) fail("there are {} pads for {} axes", amounts.size(), axes.size());
  std::vector<ops::Padding> pads(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) pads[axes[i]] = {amounts[i], amounts[axes.size() + i]};
  const auto mode = node.choice<ops::PadMode>(
      "mode", {{"constant", Constant}, {"edge", Edge}, {"reflect", Reflect}, {"wrap", Wrap}});
  return ops::pad(x, pads, mode, read_pad_value(node));
}

Tensor import_center_crop_pad(Node& node) {
  const Tensor x = node.input(0);
  const Shape extents = node.extents(1);
  const auto axes =
      ops::resolve_axes(node.find<Ints>("axes").value_or(ops::axes_from(0, x.rank())), x.rank());
  if (extents.size() != axes.size()) fail("there are {} extents for {} axes", extents.size(), axes.size());
  std::vector<ops::Padding> pads(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr growth = extents[i] - x.shape()[axes[i]];
    const Expr before = simplify(max(growth, 0) / 2 - max(-growth, 0) / 2);
    pads[axes[i]] = {before, simplify(growth - before)};
  }
  return ops::pad(x, pads, ops::PadMode::Constant, constant(x.dtype(), 0));
}

Expr extent_along(const Tensor& x, int64_t axis) { return x.shape()[ops::resolve_axis(axis, x.rank())]; }

OperatorImporter gather(Tensor (*read)(const Tensor&, const Tensor&, int64_t axis)) {
  return [=](Node& node) {
    const int64_t axis = node.integer("axis", 0);
    Tensor result = read(node.input(0), node.input(1), axis);
    check_indices(node, node.input(1), extent_along(node.input(0), axis));
    return result;
  };
}

Tensor import_gather_nd(Node& node) {
  const Tensor x = node.input(0);
  const int64_t batch_rank = node.integer("batch_dims", 0);
  Tensor result = ops::gather_nd(x, node.input(1), batch_rank);
  check_index_tuples(node, node.input(1), ops::spliced(x.shape(), 0, batch_rank, {}));
  return result;
}

ops::Update read_update(Node& node) {
  using enum ops::Update;
  return node.choice<ops::Update>(
      "reduction",
      {{"none", Replace}, {"add", Add}, {"mul", Multiply}, {"max", Max}, {"min", Min}, {"mean", Mean}});
}

Tensor import_scatter_elements(Node& node) {
  const int64_t axis = node.integer("axis", 0);
  Tensor result = ops::scatter_elements(node.input(0), node.input(1), node.input(2), axis, read_update(node));
  check_indices(node, node.input(1), extent_along(result, axis));
  return result;
}

Tensor import_scatter_nd(Node& node) {
  Tensor result = ops::scatter_nd(node.input(0), node.input(1), node.input(2), read_update(node));
  check_index_tuples(node, node.input(1), result.shape());
  return result;
}

Tensor import_tensor_scatter(Node& node) {
  const bool wraps = node.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  const int64_t axis = node.integer("axis", -2);
  Tensor result = ops::write_from(node.input(0), node.input(1), node.optional_input(2), axis, wraps);
  if (node.has_input(2) && !wraps) {
    const Expr last_start = simplify(extent_along(result, axis) - extent_along(node.input(1), axis));
    check_range(node, node.input(2), 0, last_start, "the write position");
  }
  return result;
}

Tensor import_reverse_sequence(Node& node) {
  const int64_t time_axis = node.integer("time_axis", 0);
  Tensor result =
      ops::reverse_sequences(node.input(0), node.input(1), node.integer("batch_axis", 1), time_axis);
  check_range(node, node.input(1), 0, extent_along(result, time_axis), "the length");
  return result;
}

Outputs import_top_k(Node& node) {
  // A sorted result is also a valid unsorted one.
  node.ignore("sorted");
  const Tensor x = node.input(0);
  const Shape count = node.opset() < 10 ? Shape{node.required<int64_t>("k")} : node.extents(1);
  if (count.size() != 1) fail("k must have one element, but has {}", count.size());
  const int64_t axis = node.integer("axis", -1);
  const ops::Order order = node.flag("largest", true) ? ops::Order::Descending : ops::Order::Ascending;
  const Tensor positions = ops::top_positions(x, axis, count[0], order);
  return {ops::gather_elements(x, positions, axis), positions};
}

Tensor import_one_hot(Node& node) {
  const Tensor values = node.input(2);
  ops::check_rank(values, 1, "the values");
  ops::require(values.shape()[0] == 2, "there must be 2 values, not {}", values.shape()[0]);
  const Expr depth = simplify(cast(DType::I64, node.value(1)));
  return ops::one_hot(node.input(0), depth, node.integer("axis", -1), values(1), values(0));
}

Tensor import_trilu(Node& node) {
  return ops::triangle(node.input(0), node.has_input(1) ? node.scalar(1) : 0, node.flag("upper", true));
}

}  // namespace

OperatorTable indexing_operators() {
  return {
      {"CenterCropPad", import_center_crop_pad},
      {"Gather", gather(ops::gather)},
      {"GatherElements", gather(ops::gather_elements)},
      {"GatherND", import_gather_nd},
      {"OneHot", import_one_hot},
      {"Pad", import_pad},
      {"ReverseSequence", import_reverse_sequence},
      {"Scatter", import_scatter_elements},
      {"ScatterElements", import_scatter_elements},
      {"ScatterND", import_scatter_nd},
      {"Slice", import_slice},
      {"TensorScatter", import_tensor_scatter},
      {"TopK", import_top_k},
      {"Trilu", import_trilu},
  };
}

}  // namespace kiln::onnx
