// OpenCL lets a float32 quotient be 2.5 ulps off, and a square root 3. That is harmless until a step function
// follows: floor(27 / 9) may be 2, and Resize reads the wrong cell. Only those are corrected.
#include "compute/pattern.h"
#include "graph/passes/exact_rounding.h"
#include "graph/passes/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Whether the result jumps where a float operand hardly moves.
bool jumps(const Expr& node) {
  if (node->operands.empty() || !is_float(node->operands[0].dtype())) return false;
  switch (node->op) {
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Rem:
    case Op::Bitcast: return true;
    case Op::Cast: return !is_float(node.dtype());
    default: return has(node->op, OpFlag::Compares);
  }
}

/// Whether exact operands can give an exact result.
bool keeps_digits(const Expr& node) {
  return is_float(node.dtype()) && !has(node->op, OpFlag::Transcendental);
}

class Corrector {
 public:
  /// The stages that read its result have been corrected already.
  void correct(Stage& stage) {
    ExprMap<bool> is_critical;
    const auto mark = [&](const Expr& operand) {
      search(operand, [&](const Expr& node) {
        if (node->op == Op::Load) critical_.insert(node->buffer());
        return keeps_digits(node) && is_critical.emplace(node, true).second;
      });
    };
    // Through its products, one comparison at the end would make every division of a network dear.
    const auto is_critical_output = [&](const Buffer& output) { return critical_.contains(output); };
    if (!match_contraction(stage) && std::ranges::any_of(stage.outputs, is_critical_output)) {
      stage.for_each_expr(mark);
    }
    const auto mark_operands = [&](const Expr& node) {
      if (jumps(node)) std::ranges::for_each(node->operands, mark);
    };
    stage.for_each_expr([&](const Expr& expr) { walk(expr, mark_operands); });

    const auto corrected = [&](const Expr& value) {
      return rewrite_top_down(value, [&](const Expr& node, ExprRewrite recurse) {
        Expr own = map_operands(node, recurse);
        if (node.dtype() != DType::F32 || !is_critical.contains(node)) return own;
        if (own->op == Op::Div) return exact_quotient_of(own->operands[0], own->operands[1]);
        return own->op == Op::Sqrt ? exact_root_of(own->operands[0]) : own;
      });
    };
    stage.map_exprs(corrected);
  }

 private:
  /// The tensors whose last digit may decide a step.
  BufferSet critical_;
};

}  // namespace

void round_exactly(Graph& graph) {
  const BufferSet foldable = find_foldable(graph);
  Corrector corrector;
  for (size_t i = graph.stages.size(); i-- > 0;) {
    if (!foldable.contains(graph.stages[i].output())) corrector.correct(graph.stages[i]);
  }
}

}  // namespace kiln
