#include "ops/indexing/selection.h"

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/indexing/sort.h"
#include "ops/views/view.h"

namespace kiln::ops {
namespace {

Tensor vector_from(const Expr& length, const std::function<Expr(const Expr&)>& element, std::string name) {
  return compute({length}, [&](const Indices& at) { return element(at[0]); }, std::move(name));
}

/// `values[positions]`, for positions that are known to be in range.
Tensor picked(const Tensor& values, const Tensor& positions) {
  return vector_from(positions.shape()[0], [&](const Expr& i) { return values(positions(i)); }, "pick");
}

Expr differ(const Expr& a, const Expr& b) {
  return is_float(a.dtype()) ? (a != b) & ~(is_nan(a) & is_nan(b)) : a != b;
}

/// The row-major positions at which a boolean tensor is true, in rising order. A reduction counts them, the
/// host reads the count, and a serial procedure lists them.
Tensor true_positions(const Tensor& mask, const CountReader& read) {
  const Expr length = simplify(element_count(mask.shape()));
  const Tensor flat = reshape(mask, {length});
  const Expr each = reduce_axis(length, "each");
  const Expr count = read(sum(cast(DType::I64, flat(each)), {each}), length);

  const Tensor positions = placeholder({count}, DType::I64, "positions");
  const Buffer found = make_buffer("found", DType::I64, {1}, Scope::Local);
  const auto list = [&](const Indices&) {
    const Expr place = make_var("place");
    const Stmt append = sequence({Store{positions, {found(0)}, place}, Store{found, {0}, found(0) + 1}});
    return sequence({Alloc{found}, Store{found, {0}, int_constant(DType::I64, 0)},
                     loop_nest({{place, length}}, guarded(flat(place) & (found(0) < count), append))});
  };
  return compute_procedure({positions}, {}, list)[0];
}

}  // namespace

Tensor nonzero(const Tensor& x, const CountReader& read) {
  const Tensor positions = true_positions(cast(x, DType::Bool), read);
  const auto element = [&](const Indices& at) {
    const Indices place = delinearize(positions(at[1]), x.shape());
    Expr index = int_constant(DType::I64, 0);
    for (size_t axis = 0; axis < place.size(); ++axis) index = select(at[0] == axis, place[axis], index);
    return index;
  };
  return compute({x.rank(), positions.shape()[0]}, element, "nonzero");
}

Tensor compress(const Tensor& x, const Tensor& mask, int64_t axis, const CountReader& read) {
  check_rank(mask, 1, "the condition");
  if (mask.dtype() != DType::Bool) fail("the condition must be bool, but is {}", to_string(mask.dtype()));
  const size_t along = resolve_axis(axis, x.rank());
  const Tensor positions = true_positions(slice(mask, 0, 0, x.shape()[along]), read);
  const auto element = [&](const Indices& at) { return x(spliced(at, along, 1, {positions(at[along])})); };
  return compute(spliced(x.shape(), along, 1, positions.shape()), element, "compress");
}

DistinctRows distinct_rows(const Tensor& rows, const Tensor& order, bool by_position,
                           const CountReader& read) {
  const Expr& length = rows.shape()[0];
  const auto begins_run = [&](const Expr& i) {
    const Expr column = reduce_axis(rows.shape()[1], "column");
    const Expr differs = differ(rows(order(i), column), rows(order(max(i - 1, 0)), column));
    return (i == 0) | (sum(cast(DType::I32, differs), {column}) > 0);
  };
  const Tensor is_first = vector_from(length, begins_run, "is_first");
  const Tensor starts = true_positions(is_first, read);
  const Expr& count = starts.shape()[0];
  const Tensor runs_begun = cumsum(cast(is_first, DType::I64), 0);
  const Tensor places = argsort(order, 0, Order::Ascending);

  const auto run_length = [&](const Expr& i) {
    return if_then_else(i + 1 < count, starts(i + 1), length) - starts(i);
  };
  DistinctRows sorted{.firsts = picked(order, starts),
                      .inverse = vector_from(
                          length, [&](const Expr& i) { return runs_begun(places(i)) - 1; }, "inverse"),
                      .counts = vector_from(count, run_length, "counts")};
  if (!by_position) return sorted;
  const Tensor arrival = argsort(sorted.firsts, 0, Order::Ascending);
  return {picked(sorted.firsts, arrival), picked(argsort(arrival, 0, Order::Ascending), sorted.inverse),
          picked(sorted.counts, arrival)};
}

}  // namespace kiln::ops
