#include "arith/simplify.h"
#include "graph/draft/control_flow.h"
#include "support/error.h"

namespace kiln {

std::optional<std::vector<Tensor>> add_branch(GraphDraft& draft, const Expr& condition,
                                              const BranchBody& then, const BranchBody& otherwise,
                                              const std::string& origin) {
  GraphDraft first(&draft);
  const std::vector<Tensor> if_true = first.add(then(first), origin);
  GraphDraft second(&draft);
  const std::vector<Tensor> if_false = second.add(otherwise(second), origin);
  if (if_true.size() != if_false.size()) {
    fail("one branch has {} outputs, and the other {}", if_true.size(), if_false.size());
  }

  std::vector<Buffer> results;
  for (size_t i = 0; i < if_true.size(); ++i) {
    const Tensor& a = if_true[i];
    const Tensor& b = if_false[i];
    if (a.dtype() != b.dtype()) {
      fail("output {} is {} in one branch, and {} in the other", i, to_string(a.dtype()),
           to_string(b.dtype()));
    }
    if (a.rank() != b.rank()) return std::nullopt;
    Shape shape = a.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Expr& other = b.shape()[axis];
      if (!can_prove_equal(shape[axis], other)) shape[axis] = select(condition, shape[axis], other);
    }
    results.push_back(placeholder(shape, a.dtype(), a.name()));
    first.output(results.back(), a);
    second.output(results.back(), b);
  }
  std::vector<HostStep> steps;
  steps.emplace_back(Branch{condition, {std::move(first).finish()}});
  steps.emplace_back(Branch{simplify(~condition), {std::move(second).finish()}});
  draft.add_control(std::move(steps), results, origin);
  return results;
}

}  // namespace kiln
