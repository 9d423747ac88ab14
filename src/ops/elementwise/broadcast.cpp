#include "ops/elementwise/broadcast.h"

#include "ir/traverse.h"
#include "ops/check.h"

namespace kiln::ops {
namespace {

// Whether `extent` can be 1 while `other` is not. `seq` cannot, beside `min(seq, 512)`.
bool may_stretch(const Expr& extent, const Expr& other) {
  if (can_prove(extent != 1)) return false;
  return !(is_dim(extent) && can_prove_equal(substitute(other, pair_up({extent}, {1})), 1));
}

// For extents that are equal, or of which one is 1, in every run.
Expr common_extent(const Expr& a, const Expr& b) {
  if (is_const(b) || (may_stretch(a, b) && !may_stretch(b, a))) return b;
  return may_stretch(a, b) ? simplify(select(a == 1, b, a)) : a;
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t from_end = 1; from_end <= result.size(); ++from_end) {
    const Expr left = from_end <= a.size() ? a[a.size() - from_end] : 1;
    const Expr right = from_end <= b.size() ? b[b.size() - from_end] : 1;
    Expr& extent = result[result.size() - from_end];
    if (is_int(right, 1) || can_prove_equal(left, right)) {
      extent = left;
    } else if (is_int(left, 1)) {
      extent = right;
    } else {
      require((left == right) | (left == 1) | (right == 1), "the shapes {} and {} do not broadcast", a, b);
      extent = common_extent(left, right);
    }
  }
  return result;
}

void check_broadcasts_to(const Tensor& x, const Shape& shape, std::string_view what) {
  Expr fits = x.rank() <= shape.size();
  for (size_t from_end = 1; from_end <= std::min(x.rank(), shape.size()); ++from_end) {
    const Expr& extent = x.shape()[x.rank() - from_end];
    fits = fits & ((extent == shape[shape.size() - from_end]) | (extent == 1));
  }
  require(fits, "{} has the shape {}, which does not broadcast to {}", what, x.shape(), shape);
}

Indices broadcast_indices(const Shape& from, const Shape& to, const Indices& indices) {
  const size_t skipped = to.size() - from.size();
  Indices source;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Expr& index = indices[skipped + axis];
    if (can_prove_equal(from[axis], to[skipped + axis])) {
      source.push_back(index);
    } else {
      source.push_back(is_int(from[axis], 1) ? 0 : min(index, from[axis] - 1));
    }
  }
  return source;
}

Expr read_broadcast(const Tensor& x, const Shape& shape, const Indices& indices) {
  return x(broadcast_indices(x.shape(), shape, indices));
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  check_broadcasts_to(x, shape, "the input");
  check_extents(shape, "the shape");
  if (can_prove_equal(x.shape(), shape)) return x;
  return compute(shape, [&](const Indices& at) { return read_broadcast(x, shape, at); }, "broadcast");
}

}  // namespace kiln::ops
