#include "arith/simplify.h"
#include "graph/draft/control_flow.h"
#include "support/error.h"
#include "support/limits.h"

namespace kiln {

std::optional<std::vector<Expr>> known_sizes(GraphDraft& draft, const Tensor& tensor) {
  const int64_t count = element_count(tensor.shape()).as_int().value_or(0);
  if (is_float(tensor.dtype()) || count == 0 || std::cmp_greater(count, limits::kRank)) return std::nullopt;
  auto elements = draft.elements(tensor);
  return elements && std::ranges::all_of(*elements, is_size) ? elements : std::nullopt;
}

Tensor tensor_of(const Tensor& model, const std::vector<Expr>& sizes) {
  const auto element = [&](const Indices& at) {
    Expr value = sizes.front();
    for (size_t i = 1; i < sizes.size(); ++i)
      value = select(linearize(at, model.shape()) == i, sizes[i], value);
    return value;
  };
  return compute(model.shape(), element, model.name());
}

Fork::Fork(GraphDraft& draft, Expr condition, std::string origin)
    : draft_(draft),
      condition_(std::move(condition)),
      origin_(std::move(origin)),
      if_true_(&draft),
      if_false_(&draft) {
  if_true_.assume(condition_);
  if_false_.assume(~condition_);
}

Tensor Fork::join(const Tensor& if_true, const Tensor& if_false) {
  const Tensor a = if_true_.add({if_true}, origin_)[0];
  const Tensor b = if_false_.add({if_false}, origin_)[0];
  KILN_ASSERT(a.dtype() == b.dtype() && a.rank() == b.rank());
  const auto either = [&](std::vector<Expr> sizes, const std::vector<Expr>& others) {
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (!can_prove_equal(sizes[i], others[i])) sizes[i] = select(condition_, sizes[i], others[i]);
    }
    return sizes;
  };

  // Sizes stay known, so that no run has to read them back.
  const auto sizes = known_sizes(if_true_, a);
  const auto other_sizes = known_sizes(if_false_, b);
  if (sizes && other_sizes && equal(a.shape(), b.shape())) return tensor_of(a, either(*sizes, *other_sizes));

  const Buffer& result =
      results_.emplace_back(placeholder(either(a.shape(), b.shape()), a.dtype(), a.name()));
  if_true_.output(result, a);
  if_false_.output(result, b);
  return result;
}

void Fork::finish() && {
  std::vector<HostStep> steps;
  for (const bool taken_if : {true, false}) {
    Graph graph = std::move(side(taken_if)).finish();
    if (graph.stages.empty() && graph.requirements.empty()) continue;
    steps.emplace_back(Branch{taken_if ? condition_ : simplify(~condition_), {std::move(graph)}});
  }
  if (!steps.empty()) draft_.add_control(std::move(steps), results_, origin_);
}

}  // namespace kiln
