#include "graph/passes/passes.h"

#include <cmath>

#include "support/containers.h"

namespace kiln {
namespace {

/// Whether `value` takes the tensor only through sums and products, into an exponential or an error function:
/// its own, or a later one.
bool is_smooth_in(const Expr& value, const Buffer& tensor, bool is_approximated_later) {
  if (!value->reads_memory) return true;
  if (value->op == Op::Load && value->buffer() == tensor) return is_approximated_later;
  const bool absorbs = value->op == Op::Exp || value->op == Op::Erf;
  const bool passes_on =
      value->op == Op::Add || value->op == Op::Sub || value->op == Op::Mul || value->op == Op::Select;
  return std::ranges::all_of(value->operands, [&](const Expr& operand) {
    return is_smooth_in(operand, tensor, absorbs || (passes_on && is_approximated_later));
  });
}

}  // namespace

void scale_by_reciprocals(Graph& graph) {
  constexpr int kLongestValue = 200;
  const BufferMap<std::vector<size_t>> readers = find_readers(graph.stages);
  // The tensors that only ever reach such a function.
  BufferSet arguments;
  for (Stage& stage : graph.stages | std::views::reverse) {
    const Buffer& result = stage.output();
    if (!stage.is_definition() || result.dtype() != DType::F32 || graph.is_read_outside(result)) continue;
    const auto absorbs_it = [&](size_t position) {
      const Stage& reader = graph.stages[position];
      const bool is_plain =
          reader.is_map() || (reader.is_reduction() && reader.reduction().reducer->simple_op() == Op::Max);
      return is_plain && reader.value()->size <= kLongestValue &&
             is_smooth_in(reader.value(), result, arguments.contains(reader.output()));
    };
    if (!std::ranges::all_of(readers.at(result), absorbs_it)) continue;
    arguments.insert(result);
    Expr& value = stage.value();
    if (!stage.is_map() || value->op != Op::Div || !is_const(value->operands[1])) continue;
    const auto reciprocal = static_cast<float>(1 / value->operands[1]->value().real());
    if (std::isnormal(reciprocal)) value = value->operands[0] * constant(DType::F32, reciprocal);
  }
}

}  // namespace kiln
