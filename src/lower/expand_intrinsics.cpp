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
