// merge-guards joins adjacent branches on the same condition, unless the first may change what it reads.
//
//   if c: A   =>   if c: A;  B
//   if c: B
#include "arith/access.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Whether the second test is sure to go as the first did.
bool agree(const If& first, const Stmt& first_stmt, const If& second) {
  if (!equal(first.condition, second.condition)) return false;
  return !first.condition->reads_memory ||
         !overlaps(buffers_read(Evaluate{first.condition}), buffers_written(first_stmt));
}

Stmt merge_in(const Stmt& stmt) {
  if (stmt.as<Sequence>() == nullptr) return stmt;
  std::vector<Stmt> merged;
  for (const Stmt& part : statements_of(stmt)) {
    const auto* first = merged.empty() ? nullptr : merged.back().as<If>();
    const auto* second = part.as<If>();
    if (first != nullptr && second != nullptr && agree(*first, merged.back(), *second)) {
      merged.back() = If{first->condition, merge_in(sequence({first->then, second->then})),
                         merge_in(sequence({first->otherwise, second->otherwise}))};
    } else {
      merged.push_back(part);
    }
  }
  return sequence(merged);
}

}  // namespace

Function merge_guards(const Function& function) {
  return function.with_body(rewrite(function.body, merge_in));
}

}  // namespace kiln
