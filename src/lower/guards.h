#pragma once

#include <vector>

#include "ir/stmt.h"

namespace kiln {

/// A statement seen as `if (all of the conditions) body`.
struct Guarded {
  std::vector<Expr> conditions;
  Stmt body;

  /// Takes off every If that has no else, as far as the conditions read no memory: those can be moved.
  explicit Guarded(Stmt stmt);

  /// The statement, less some of its conditions.
  Stmt without(const std::vector<Expr>& dropped) const;

  /// Those of `candidates` that are among the conditions.
  std::vector<Expr> common_with(const std::vector<Expr>& candidates) const;
};

/// Whether a block inside `stmt` still has an init. That runs ahead of the block's reduction loops, even if
/// they are empty, so the loops around it must stay as they are.
bool holds_init(const Stmt& stmt);

}  // namespace kiln
