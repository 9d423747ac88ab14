#include "ops/check.h"

#include <numeric>

namespace kiln::ops {
namespace {

thread_local const DeferredChecks* innermost_checks = nullptr;

}  // namespace

DeferredChecks::DeferredChecks(Handler defer)
    : defer_(std::move(defer)), outer_(std::exchange(innermost_checks, this)) {}

DeferredChecks::~DeferredChecks() { innermost_checks = outer_; }

void DeferredChecks::add(const Expr& condition, const Message& message) {
  if (can_prove(~condition)) fail("{}", message.text());
  if (innermost_checks == nullptr) {
    fail("cannot rule out that {}\n  hint: use the same dim on both sides, or give it a range in which {}",
         message.text(), to_string(simplify(condition)));
  }
  innermost_checks->defer_(condition, message);
}

const Expr& fixed(const Expr& value, std::string_view what) {
  if (is_const(value)) return value;
  throw OpenSizeError(printable(fmt::format("{} must be known when compiling", what)), value);
}

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("there is no axis {} in a tensor of rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

std::vector<size_t> resolve_axes(const Axes& axes, size_t rank) {
  std::vector<size_t> positions;
  std::vector<bool> is_named(rank);
  for (const int64_t axis : axes) {
    const size_t position = resolve_axis(axis, rank);
    if (is_named[position]) fail("the axes [{}] name axis {} twice", fmt::join(axes, ", "), position);
    is_named[position] = true;
    positions.push_back(position);
  }
  return positions;
}

std::vector<bool> axis_mask(const Axes& axes, size_t rank) {
  std::vector<bool> mask(rank);
  for (const size_t position : resolve_axes(axes, rank)) mask[position] = true;
  return mask;
}

Axes axes_from(size_t first, size_t rank) {
  Axes axes(rank - first);
  std::iota(axes.begin(), axes.end(), static_cast<int64_t>(first));
  return axes;
}

void check_rank(const Tensor& x, size_t rank, std::string_view what) {
  if (x.rank() != rank) fail("{} must have rank {}, but has the shape {}", what, rank, describe(x.shape()));
}

void check_min_rank(const Tensor& x, size_t rank, std::string_view what) {
  if (x.rank() < rank) {
    fail("{} must have rank {} or more, but has the shape {}", what, rank, describe(x.shape()));
  }
}

void check_shape(const Tensor& x, const Shape& shape, std::string_view what) {
  Expr agrees = x.rank() == shape.size();
  for (size_t axis = 0; axis < std::min(x.rank(), shape.size()); ++axis) {
    agrees = agrees & (x.shape()[axis] == shape[axis]);
  }
  require(agrees, "{} must have the shape {}, but has {}", what, shape, x.shape());
}

void check_extents(const Shape& shape, std::string_view what) {
  for (const Expr& extent : shape) require(extent >= 0, "{} {} has a negative extent", what, shape);
}

void check_float(const Tensor& x, std::string_view what) {
  if (!is_float(x.dtype())) fail("{} must have a floating-point type, but is {}", what, to_string(x.dtype()));
}

void check_integer(const Tensor& x, std::string_view what) {
  if (!is_integer(x.dtype())) fail("{} must be integers, but are {}", what, to_string(x.dtype()));
}

void check_same_type(const std::vector<Tensor>& operands) {
  for (const Tensor& operand : operands) {
    if (operand.dtype() == operands.front().dtype()) continue;
    fail("the operands must have one type, but are {} and {}", to_string(operands.front().dtype()),
         to_string(operand.dtype()));
  }
}

}  // namespace kiln::ops
