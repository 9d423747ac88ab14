#pragma once

#include <string>

#include "kiln/ops.h"
#include "support/function_ref.h"

namespace kiln::ops {

/// `sum`, `prod`, `reduce_max` or `reduce_min`.
using Reduction = Expr (*)(const Expr& value, const std::vector<Expr>& axes);

/// One stage that reduces `element`, which is defined over `shape`, along `axes`.
Tensor reduce_over(const Shape& shape, const Axes& axes, bool keep_dims, Reduction reduction,
                   FunctionRef<Expr(const Indices&)> element, std::string name);

/// One stage that reduces `x` along `axes`, in the type that it has.
Tensor reduce_tensor(const Tensor& x, const Axes& axes, bool keep_dims, Reduction reduction,
                     std::string name);

/// How many elements a reduction of `x` along `axes` takes in.
Expr reduced_count(const Tensor& x, const Axes& axes);

/// The p-th root of what `add_up` makes of |x|^p.
Tensor lp_norm(const Tensor& x, int64_t p, FunctionRef<Tensor(const Tensor&)> add_up);

Tensor reduce_norm(const Tensor& x, int64_t p, const Axes& axes, bool keep_dims);
Tensor reduce_sum_square(const Tensor& x, const Axes& axes, bool keep_dims);
Tensor reduce_log_sum(const Tensor& x, const Axes& axes, bool keep_dims);
Tensor reduce_log_sum_exp(const Tensor& x, const Axes& axes, bool keep_dims);

/// A mean with a divisor of the caller's.
Tensor sum_over_count(const Tensor& x, const Axes& axes, bool keep_dims, const Expr& count);

}  // namespace kiln::ops
