#pragma once

#include "ir/expr.h"
#include "runtime/program.h"

namespace kiln {

/// Writes expressions over symbolic dimensions as a program's size arithmetic.
class SizeTable {
 public:
  explicit SizeTable(runtime::Program& program) : program_(program) {}

  /// A dimension must be declared before any size uses it.
  void declare(const Expr& dim);

  /// Of an int64 or a boolean expression.
  runtime::SizeId add(const Expr& size);

 private:
  runtime::Program& program_;
  ExprMap<runtime::SizeId> ids_;
};

}  // namespace kiln
