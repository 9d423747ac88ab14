#include "arith/simplify.h"
#include "graph/draft/control_flow.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/limits.h"

namespace kiln {

namespace {

/// Whether a joined extent or condition is short enough to stay a formula. One fork's formula is the
/// condition of the next, so without a bound their size would double at each.
bool is_plain(const Expr& formula) {
  constexpr int kMostConditionals = 3;
  int conditionals = 0;
  walk(formula, [&](const Expr& node) {
    conditionals += node->op == Op::Select || node->op == Op::And || node->op == Op::Or ? 1 : 0;
  });
  return conditionals <= kMostConditionals;
}

}  // namespace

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

  // Sizes stay known, so that no run has to read them back.
  auto sizes = known_sizes(if_true_, a);
  const auto other_sizes = known_sizes(if_false_, b);
  if (sizes && other_sizes && equal(a.shape(), b.shape())) {
    for (size_t i = 0; i < sizes->size(); ++i)
      (*sizes)[i] = select(condition_, (*sizes)[i], (*other_sizes)[i]);
    return tensor_of(a, *sizes);
  }

  Shape shape;
  for (size_t axis = 0; axis < a.rank(); ++axis)
    shape.push_back(join_extents(a.shape()[axis], b.shape()[axis]));
  const Buffer& result = results_.emplace_back(placeholder(shape, a.dtype(), a.name()));
  if_true_.output(result, a);
  if_false_.output(result, b);
  return result;
}

Expr Fork::join_extents(const Expr& if_true, const Expr& if_false) {
  if (can_prove_equal(if_true, if_false)) return if_true;
  const Expr either = select(condition_, if_true, if_false);
  return is_plain(either) ? either : read_afterwards(if_true, if_false, std::numeric_limits<int32_t>::max());
}

Expr Fork::join_conditions(const Expr& if_true, const Expr& if_false) {
  const Expr either = simplify((condition_ & if_true) | (~condition_ & if_false));
  return is_plain(either) ? either : read_afterwards(if_true, if_false, 1) != 0;
}

/// A new dimension, for which each side leaves its value in a scalar.
Expr Fork::read_afterwards(const Expr& if_true, const Expr& if_false, int64_t most) {
  const Buffer scalar = placeholder({}, DType::I64, "size");
  for (const bool taken_if : {true, false}) {
    const auto value = [&](const Indices&) { return cast(DType::I64, taken_if ? if_true : if_false); };
    side(taken_if).output(scalar, side(taken_if).add({compute({}, value, "size")}, origin_)[0]);
  }
  return reads_.emplace_back(SizeRead{scalar, dim(draft_.size_name(origin_), 0, most)}).dim;
}

void Fork::finish() && {
  std::vector<HostStep> steps;
  for (const bool taken_if : {true, false}) {
    Graph graph = std::move(side(taken_if)).finish();
    if (graph.stages.empty() && graph.requirements.empty()) continue;
    steps.emplace_back(Branch{taken_if ? condition_ : simplify(~condition_), {std::move(graph)}});
  }
  append(steps, reads_);
  if (!steps.empty()) draft_.add_control(std::move(steps), results_, origin_);
}

}  // namespace kiln
