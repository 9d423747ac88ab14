#include "ops/indexing/gather.h"

#include "ops/check.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

// The index along `axis` of `x` that the element of `indices` at `at` names.
Expr read_index(const Tensor& indices, const Indices& at, const Tensor& x, size_t axis) {
  check_integer(indices, "the indices");
  const Expr& extent = x.shape()[axis];
  require((extent > 0) | (element_count(indices.shape()) == 0), "axis {} is empty, so no index is in range",
          axis);
  const Expr index = cast(DType::I64, indices(at));
  return min(max(select(index < 0, index + extent, index), 0), extent - 1);
}

Indices part_of(const Indices& items, size_t first, size_t count) {
  const auto part = std::span(items).subspan(first, count);
  return {part.begin(), part.end()};
}

}  // namespace

void check_indices_fit(const Tensor& indices, const Tensor& x, size_t along) {
  for (size_t i = 0; i < x.rank(); ++i) {
    if (i == along) continue;
    require(indices.shape()[i] <= x.shape()[i], "the indices {} are longer than the input {} along axis {}",
            indices.shape(), x.shape(), i);
  }
}

Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis) {
  const size_t along = resolve_axis(axis, x.rank());
  const auto element = [&](const Indices& at) {
    const Expr index = read_index(indices, part_of(at, along, indices.rank()), x, along);
    return x(spliced(at, along, indices.rank(), {index}));
  };
  return compute(spliced(x.shape(), along, 1, indices.shape()), element, "gather");
}

Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis) {
  check_rank(indices, x.rank(), "the indices");
  const size_t along = resolve_axis(axis, x.rank());
  check_indices_fit(indices, x, along);
  const auto element = [&](const Indices& at) {
    return x(spliced(at, along, 1, {read_index(indices, at, x, along)}));
  };
  return compute(indices.shape(), element, "gather_elements");
}

Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_rank) {
  if (batch_rank < 0 || std::cmp_greater_equal(batch_rank, std::min(x.rank(), indices.rank()))) {
    fail("the input {} and the indices {} cannot share {} batch axes", describe(x.shape()),
         describe(indices.shape()), batch_rank);
  }
  const auto batch = static_cast<size_t>(batch_rank);
  for (size_t i = 0; i < batch; ++i) {
    require(indices.shape()[i] == x.shape()[i], "the input {} and the indices {} differ in batch axis {}",
            x.shape(), indices.shape(), i);
  }
  const Expr& length = fixed(indices.shape().back(), "the length of an index tuple");
  const auto indexed = static_cast<size_t>(length.as_int().value());
  if (indexed > x.rank() - batch) {
    fail("the index tuples have {} entries, but the input has {} axes to index", indexed, x.rank() - batch);
  }

  const size_t outer = indices.rank() - 1;
  const auto element = [&](const Indices& at) {
    Indices tuple;
    for (size_t i = 0; i < indexed; ++i) {
      tuple.push_back(read_index(indices, spliced(at, outer, at.size() - outer, {i}), x, batch + i));
    }
    return x(spliced(at, batch, outer - batch, tuple));
  };
  return compute(spliced(x.shape(), 0, batch + indexed, part_of(indices.shape(), 0, outer)), element,
                 "gather_nd");
}

Tensor reverse_sequences(const Tensor& x, const Tensor& lengths, int64_t batch_axis, int64_t time_axis) {
  const auto axes = resolve_axes({batch_axis, time_axis}, x.rank());
  check_integer(lengths, "the lengths");
  check_shape(lengths, {x.shape()[axes[0]]}, "the lengths");
  const auto element = [&](const Indices& at) {
    const Expr& time = at[axes[1]];
    const Expr length = min(max(cast(DType::I64, lengths(at[axes[0]])), 0), x.shape()[axes[1]]);
    return x(spliced(at, axes[1], 1, {select(time < length, length - 1 - time, time)}));
  };
  return compute(x.shape(), element, "reverse_sequences");
}

}  // namespace kiln::ops
