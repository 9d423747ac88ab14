#include "onnx/wrapping.h"

#include "arith/analyzer.h"
#include "graph/stage_tools.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// Whether a term looks like the size of a tensor, such as `batch * tokens * 768`. The ranges of its
/// dimensions would let it overflow, but no tensor that fits in memory does.
bool counts_elements(const Term& term) {
  constexpr int64_t kLargestFixedPart = int64_t{1} << 16;
  const std::vector<Expr> factors = factors_of(term.atom);
  const auto same = [](const Expr& a, const Expr& b) { return equal(a, b); };
  return -kLargestFixedPart <= term.coefficient && term.coefficient <= kLargestFixedPart &&
         std::ranges::all_of(variables_of(term.atom), is_dim) &&
         std::ranges::adjacent_find(factors, same) == factors.end();
}

bool is_small(const Expr& value, Analyzer& analyzer) {
  const Range range = analyzer.range(analyzer.canonical(value).select(std::not_fn(counts_elements)));
  return -2 * ops::kFar <= range.min && range.max <= 2 * ops::kFar;
}

/// Whether the tensor's elements would be taken for indices, and may overflow.
bool is_risky(GraphDraft& draft, const Tensor& tensor) {
  if (const auto elements = draft.elements(tensor)) {
    Analyzer analyzer;
    return std::ranges::any_of(*elements, [&](const Expr& value) {
      return !is_const(value) && analyzer.is_tame(value) && !is_small(value, analyzer);
    });
  }
  const auto axes = axes_over(tensor);
  const auto element = draft.unfold(tensor(vars_of(axes)));
  if (!element) return true;
  Analyzer analyzer(axes);
  return !(*element)->reads_memory &&
         !(is_index(*element) && analyzer.is_tame(*element) && is_small(*element, analyzer));
}

}  // namespace

Tensor with_wrapping(Node& node, const std::vector<Tensor>& operands,
                     FunctionRef<Tensor(const std::vector<Tensor>&)> apply) {
  const DType dtype = operands[0].dtype();
  if (dtype != DType::I64 && dtype != DType::I32) return apply(operands);
  Tensor result = node.add(apply(operands));
  if (!is_risky(node.draft(), result)) return result;
  const DType bits = dtype == DType::I64 ? DType::U64 : DType::U32;
  return ops::cast(apply(map(operands, [&](const Tensor& x) { return ops::cast(x, bits); })), dtype);
}

}  // namespace kiln::onnx
