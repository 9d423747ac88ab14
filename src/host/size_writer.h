#pragma once

#include "ir/expr.h"
#include "runtime/program.h"

namespace kiln {

/// Writes expressions over symbolic dimensions as a program's size arithmetic. Equal expressions share a
/// size.
///
///   (n + 1) * 4        sizes[1] = Dim n           sizes[4] = Constant 4
///                      sizes[2] = Constant 1      sizes[5] = Mul 3, 4
///                      sizes[3] = Add 1, 2
class SizeWriter {
 public:
  /// The first size is zero, which is what a `SizeId` left at its default means.
  explicit SizeWriter(runtime::Program& program) : program_(program) { add(int64_t{0}); }

  /// A dimension must be declared before any size uses it.
  void declare(const Expr& dim);

  /// Of an int64 or a boolean expression.
  runtime::SizeId add(const Expr& size);
  std::vector<runtime::SizeId> add(const Shape& shape);

  /// Returns a variable that stands for `size`, and that only this writer understands. Each offset in the
  /// arena builds on earlier ones, so without this its expression would grow as deep as the model is long.
  Expr abbreviated(const Expr& size);

 private:
  runtime::Program& program_;
  ExprMap<runtime::SizeId> ids_;
  ExprMap<Expr> abbreviations_;
};

}  // namespace kiln
