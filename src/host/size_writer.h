#pragma once

#include "ir/expr.h"
#include "runtime/program.h"

namespace kiln {

/// Writes expressions over symbolic dimensions as a program's size arithmetic.
class SizeWriter {
 public:
  /// The first size is zero, which is what a `SizeId` left at its default means.
  explicit SizeWriter(runtime::Program& program) : program_(program) { add(int64_t{0}); }

  /// A dimension must be declared before any size uses it.
  void declare(const Expr& dim);

  /// Of an int64 or a boolean expression.
  runtime::SizeId add(const Expr& size);
  std::vector<runtime::SizeId> add(const Shape& shape);

  /// The same size as a short expression, which only this table can read. One that builds on all those
  /// before it, as an offset in the arena does, would otherwise grow as deep as the model is long.
  Expr abbreviated(const Expr& size);

 private:
  runtime::Program& program_;
  ExprMap<runtime::SizeId> ids_;
  ExprMap<Expr> abbreviations_;
};

}  // namespace kiln
