#include "ops/products/determinant.h"

#include "compute/stage.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::ops {

Tensor determinant(const Tensor& x) {
  check_min_rank(x, 2, "the input");
  check_float(x, "the input");
  const Expr& size = x.shape().back();
  require(x.shape()[x.rank() - 2] == size, "the matrices of the shape {} are not square", x.shape());
  const Shape batch = spliced(x.shape(), x.rank() - 2, 2, {});
  const DType real = accumulator_type(x.dtype());
  const Tensor result = placeholder(batch, real, "determinant");
  const Tensor work = placeholder(concatenated(batch, {size, size}), real, "eliminated");

  const auto eliminate = [&](const Indices& matrix) {
    const Expr k = make_var("k");
    const auto at = [&](const Expr& row, const Expr& column) { return concatenated(matrix, {row, column}); };
    const auto for_each = [&](const char* name, const Expr& start, FunctionRef<Stmt(const Expr&)> body) {
      const Expr step = make_var(name);
      return loop_nest({{step, simplify(size - start)}}, body(start + step));
    };
    const Stmt copy = for_each("i", 0, [&](const Expr& i) {
      return for_each("j", 0,
                      [&](const Expr& j) -> Stmt { return Store{work, at(i, j), cast(real, x(at(i, j)))}; });
    });
    const Stmt raise_pivot = for_each("i", k + 1, [&](const Expr& i) {
      const Stmt swap = for_each("j", k, [&](const Expr& j) {
        const Expr held = make_var("held", {real});
        return sequence(
            {Let{held, work(at(k, j))}, Store{work, at(k, j), work(at(i, j))}, Store{work, at(i, j), held}});
      });
      return guarded(abs(work(at(i, k))) > abs(work(at(k, k))),
                     sequence({swap, Store{result, matrix, -result(matrix)}}));
    });
    const Expr pivot = work(at(k, k));
    const Stmt clear_column = for_each("i", k + 1, [&](const Expr& i) {
      const Expr ratio = make_var("ratio", {real});
      const Stmt subtract = for_each("j", k + 1, [&](const Expr& j) -> Stmt {
        return Store{work, at(i, j), work(at(i, j)) - ratio * work(at(k, j))};
      });
      // Below a pivot of zero there are only zeros.
      return sequence({Let{ratio, work(at(i, k)) / select(pivot == 0, 1, pivot)}, subtract});
    });
    const Stmt step = sequence({raise_pivot, Store{result, matrix, result(matrix) * pivot}, clear_column});
    return sequence({copy, Store{result, matrix, constant(real, 1)}, loop_nest({{k, size}}, step)});
  };
  return cast(compute_procedure({result, work}, batch, eliminate).front(), x.dtype());
}

}  // namespace kiln::ops
