#include "ops/products/cache.h"

#include "ops/check.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

constexpr size_t kRows = 2;

/// The element at `at`, but at `position` along `axis`, if that is wanted and exists.
Expr read_if(const Expr& is_wanted, const Tensor& x, const Indices& at, size_t axis, const Expr& position,
             const Expr& otherwise) {
  if (is_int(x.shape()[axis], 0)) return otherwise;
  return if_then_else(is_wanted & (position >= 0) & (position < x.shape()[axis]),
                      x(spliced(at, axis, 1, {position})), otherwise);
}

}  // namespace

Tensor extend_cache(const Tensor& cache, const Tensor& fresh, const PerSequence& start,
                    const PerSequence& end, const Expr& rows) {
  check_same_type({cache, fresh});
  check_rank(cache, 4, "the past");
  check_shape(cache, spliced(fresh.shape(), kRows, 1, {cache.shape()[kRows]}), "the past");
  const auto element = [&](const Indices& at) {
    const Expr& row = at[kRows];
    const Expr first = start(at[0]);
    const Expr added = read_if(row < end(at[0]), fresh, at, kRows, row - first, constant(fresh.dtype(), 0));
    return read_if(row < first, cache, at, kRows, row, added);
  };
  return compute(spliced(fresh.shape(), kRows, 1, {rows}), element, "cache");
}

Tensor first_rows(const Tensor& x, const Expr& count) {
  if (can_prove_equal(x.shape()[kRows], count)) return x;
  return compute(spliced(x.shape(), kRows, 1, {count}), [&](const Indices& at) { return x(at); }, "slice");
}

Tensor follow_beams(const Tensor& cache, const Tensor& origins, const Expr& count) {
  const Expr& beams = origins.shape()[1];
  const auto element = [&](const Indices& at) {
    const Expr group = at[0] / beams;
    const Expr origin = min(max(cast(DType::I64, origins(group, at[0] % beams, at[kRows])), 0), beams - 1);
    return cache(spliced(at, 0, 1, {select(at[kRows] < count, group * beams + origin, at[0])}));
  };
  return compute(cache.shape(), element, "beams");
}

Tensor shift_back(const Tensor& x, size_t axis, const PerSequence& start, const Expr& count) {
  const auto element = [&](const Indices& at) {
    return read_if(true, x, at, axis, start(at[0]) + at[axis], constant(x.dtype(), 0));
  };
  return compute(spliced(x.shape(), axis, 1, {count}), element, "shift");
}

}  // namespace kiln::ops
