#pragma once

#include <vector>

#include "arith/analyzer.h"

namespace kiln {

/// Solves `exprs = values` for as many of the `unknowns` as it can: each of those is given in terms of
/// the values and of other variables. So the map is injective in every unknown that is solved.
///
/// It undoes splits, fuses, permutations, strides, offsets and skews. Where no unknowns give these
/// values, the solution is meaningless; put it back into `exprs` to tell.
Substitution solve(const std::vector<Expr>& exprs, const std::vector<Expr>& values,
                   const std::vector<Expr>& unknowns, Analyzer& analyzer);

}  // namespace kiln
