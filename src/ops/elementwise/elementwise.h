#pragma once

#include <string>

#include "kiln/ops.h"
#include "support/function_ref.h"

namespace kiln::ops {

Tensor unary(const Tensor& x, FunctionRef<Expr(const Expr&)> value, std::string name);

/// The operands must have one type.
Tensor binary(const Tensor& a, const Tensor& b, FunctionRef<Expr(const Expr&, const Expr&)> value,
              std::string name);

/// For a formula over the reals: float16 is worked on as float32, integers as float64, and the result is
/// converted back once.
Tensor unary_real(const Tensor& x, FunctionRef<Expr(const Expr&)> value, std::string name);

/// The type in which values of `dtype` are added up.
constexpr DType accumulator_type(DType dtype) { return traits(dtype).accumulator; }

/// The type in which a formula over the reals is evaluated for values of `dtype`.
constexpr DType real_type(DType dtype) { return is_float(dtype) ? accumulator_type(dtype) : DType::F64; }

/// `x` in its accumulator type.
Tensor widen(const Tensor& x);

/// `a / b`, where integers divide towards zero.
Expr quotient(const Expr& a, const Expr& b);

/// The result has the type of `base`; the exponent may have another.
Tensor power(const Tensor& base, const Tensor& exponent);
Tensor power(const Tensor& base, double exponent);

}  // namespace kiln::ops
