#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/expr.h"

namespace kiln {

/// An associative and commutative operation on tuples, with its identity.
struct Reducer {
  std::vector<Expr> identity;
  /// `combine` is written over these variables.
  std::vector<Expr> left;
  std::vector<Expr> right;
  std::vector<Expr> combine;

  std::vector<Expr> operator()(const std::vector<Expr>& a, const std::vector<Expr>& b) const;

  /// Add, Mul, Min or Max, if the reducer is just that.
  std::optional<Op> simple_op() const;

  /// "sum", "prod", "min", "max" or "custom".
  std::string_view name() const;
};

using ReducerPtr = std::shared_ptr<const Reducer>;

ReducerPtr make_reducer(const std::vector<Expr>& identity, const Combiner& combine);
ReducerPtr simple_reducer(Op op, DType dtype);

/// The opcode behind one of the names above.
std::optional<Op> find_simple_reducer(std::string_view name);

}  // namespace kiln
