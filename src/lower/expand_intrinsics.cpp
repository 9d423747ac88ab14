// expand-intrinsics replaces each call of an intrinsic with its implementation, acting on the tiles that the
// call names. Passes that change how a buffer is indexed need this first, since a call shows only the origin
// of each tile.
#include "ir/intrinsic.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace kiln {

Function expand_intrinsics(const Function& function) {
  return function.with_body(rewrite(function.body, [](const Stmt& stmt) {
    const auto* statement = stmt.as<Evaluate>();
    return statement != nullptr && statement->value->op == Op::Call ? implemented(statement->value) : stmt;
  }));
}

}  // namespace kiln
