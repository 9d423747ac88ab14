// OpenCL lets a float32 quotient be 2.5 ulps off, and a square root 3. That is harmless until a step function
// follows: floor(27 / 9) may be 2, and Resize reads the wrong cell. Only those are corrected.
#include "graph/exact_rounding.h"
#include "graph/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

bool is_zero(const Expr& value) { return is_const(value) && value->value().real() == 0; }

/// Whether the result jumps where a float operand hardly moves. Rounding never changes a sign.
bool jumps(const Expr& node) {
  if (node->operands.empty() || !is_float(node->operands[0].dtype())) return false;
  switch (node->op) {
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Rem:
    case Op::Bitcast: return true;
    case Op::Cast: return is_integer(node.dtype());
    default: return is_comparison(node->op) && std::ranges::none_of(node->operands, is_zero);
  }
}

/// Whether exact operands can give an exact result.
bool keeps_digits(const Expr& node) {
  switch (node->op) {
    case Op::Exp:
    case Op::Log:
    case Op::Tanh:
    case Op::Erf:
    case Op::Sigmoid:
    case Op::Sin:
    case Op::Cos:
    case Op::Pow: return false;
    default: return is_float(node.dtype());
  }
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
    // Nobody counts on the last digit of a long sum.
    const bool passes_on =
        stage.is_map() || (stage.reducer != nullptr && stage.reducer->simple_op() != Op::Add);
    if (passes_on && critical_.contains(stage.output())) std::ranges::for_each(stage.values, mark);
    const auto mark_operands = [&](const Expr& node) {
      if (jumps(node)) std::ranges::for_each(node->operands, mark);
    };
    for (const Expr& value : stage.values) walk(value, mark_operands);
    walk_exprs(stage.procedure, mark_operands);

    const auto corrected = [&](const Expr& value) {
      return rewrite_top_down(value, [&](const Expr& node, ExprRewrite recurse) {
        Expr own = map_operands(node, recurse);
        if (node.dtype() != DType::F32 || !is_critical.contains(node)) return own;
        if (own->op == Op::Div) return exact_quotient_of(own->operands[0], own->operands[1]);
        return own->op == Op::Sqrt ? exact_root_of(own->operands[0]) : own;
      });
    };
    stage.values = map(stage.values, corrected);
    stage.procedure = map_exprs(stage.procedure, corrected);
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
