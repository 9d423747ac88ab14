// What a draft knows of its dimensions from the branches that it lies in.
#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "graph/draft/control_flow.h"
#include "support/containers.h"

namespace kiln {

void GraphDraft::assume(const Expr& condition) { facts_.push_back(simplify(condition)); }

std::optional<bool> GraphDraft::truth_of(const Expr& condition) const {
  const Expr question = simplify(condition);
  const Expr opposite = simplify(~condition);
  Analyzer analyzer;
  for (const GraphDraft* scope = this; scope != nullptr; scope = scope->outer_) {
    for (const Expr& fact : scope->facts_) {
      // The analyzer would not know a disjunction again, once other facts have simplified its parts.
      if (equal(fact, question) || equal(fact, opposite)) return equal(fact, question);
      analyzer.assume(fact);
    }
  }
  const Proof proof = analyzer.prove(question);
  return proof == Proof::Unknown ? std::nullopt : std::optional(proof == Proof::Yes);
}

Expr GraphDraft::settled(const Expr& size) const {
  const Expr result = rewrite(size, [&](const Expr& node) {
    const auto truth = node->op == Op::Select ? truth_of(node->operands[0]) : std::nullopt;
    return truth ? node->operands[*truth ? 1 : 2] : node;
  });
  return identical(result, size) ? size : cast(size.dtype(), simplify(result));
}

Tensor GraphDraft::settled(const Tensor& tensor) {
  const auto settle = [&](const Expr& size) { return settled(size); };
  if (const auto sizes = known_sizes(*this, tensor)) return tensor_of(tensor, map(*sizes, settle));
  const Shape shape = map(tensor.shape(), settle);
  return equal(shape, tensor.shape()) ? tensor : compute(shape, tensor, tensor.name());
}

}  // namespace kiln
