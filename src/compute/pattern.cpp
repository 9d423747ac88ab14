#include "compute/pattern.h"

#include <unordered_set>

#include "arith/inverse.h"
#include "support/containers.h"

namespace kiln {
namespace {

int64_t cost_of(const Expr& value, std::unordered_set<const ExprNode*>& seen) {
  constexpr int64_t kExpensive = 12;
  if (value->operands.empty() || is_index(value) || !seen.insert(value.operator->()).second) return 0;
  int64_t cost = value->op == Op::Load ? 0 : 1;
  if (is_expensive(value->op)) cost = kExpensive;
  for (const Expr& operand : value->operands) cost += cost_of(operand, seen);
  return cost;
}

}  // namespace

std::optional<Factors> factors_of(const Stage& stage) {
  if (stage.reducer == nullptr || stage.reducer->simple_op() != Op::Add || stage.values[0]->op != Op::Mul) {
    return std::nullopt;
  }
  const std::vector<Expr> first = loads_of(stage.values[0]->operands[0]);
  const std::vector<Expr> second = loads_of(stage.values[0]->operands[1]);
  if (first.size() != 1 || second.size() != 1) return std::nullopt;
  return Factors{first[0], second[0]};
}

bool has_own_axis(const Stage& stage, const Expr& load, const Expr& other) {
  return std::ranges::any_of(stage.axes, [&](const Axis& axis) {
    return !is_int(axis.extent, 1) && uses(load, axis.var) && !uses(other, axis.var);
  });
}

bool slides(const Stage& stage, const Expr& load) {
  return std::ranges::any_of(load->operands, [&](const Expr& index) {
    const std::vector<Term> terms = index->type == kIndex ? Linear::of(index).terms() : std::vector<Term>();
    const auto moves_by = [&](const std::vector<Axis>& axes) {
      return std::ranges::any_of(terms, [&](const Term& term) { return uses_any(term.atom, vars_of(axes)); });
    };
    return moves_by(stage.axes) && moves_by(stage.reduce_axes);
  });
}

Pattern pattern_of(const Stage& stage) {
  if (!stage.procedure.empty()) return Pattern::Opaque;
  if (stage.is_map()) return Pattern::Map;
  if (const auto factors = factors_of(stage)) {
    const bool first_owns = has_own_axis(stage, factors->first, factors->second);
    const bool second_owns = has_own_axis(stage, factors->second, factors->first);
    // A depthwise filter has no axis that its input lacks.
    if ((!second_owns && slides(stage, factors->first)) || (!first_owns && slides(stage, factors->second))) {
      return Pattern::Window;
    }
    return first_owns || second_owns ? Pattern::Contraction : Pattern::Reduction;
  }
  const auto is_window = [&](const Expr& load) { return slides(stage, load); };
  return std::ranges::any_of(stage.loads(), is_window) ? Pattern::Window : Pattern::Reduction;
}

std::optional<size_t> contiguous_axis(const Stage& stage) {
  for (size_t i = stage.axes.size(); i-- > 0;) {
    if (!is_int(stage.axes[i].extent, 1)) return i;
  }
  return std::nullopt;
}

bool is_view(const Stage& stage) {
  return stage.is_map() && stage.values[0]->op == Op::Load &&
         std::ranges::all_of(stage.values[0]->operands, is_index);
}

bool is_padding(const Stage& stage) {
  if (!stage.is_map() || stage.values[0]->op != Op::IfThenElse) return false;
  const std::vector<Expr>& parts = stage.values[0]->operands;
  return !parts[0]->reads_memory && parts[1]->op == Op::Load && is_const(parts[2]);
}

bool falls_back_on(const Stage& stage, const Buffer& buffer) {
  if (!stage.is_map()) return false;
  const auto is_ours = [&](const Expr& node) { return node->op == Op::Load && node->buffer() == buffer; };
  bool found = false;
  walk(stage.values[0], [&](const Expr& node) {
    found |= node->op == Op::IfThenElse && node->operands[0]->op == Op::Load && is_ours(node->operands[1]);
  });
  return found;
}

bool is_cast_of_half(const Expr& value) {
  return value->op == Op::Cast && value->operands[0].dtype() == DType::F16;
}

int64_t cost_of(const Expr& value) {
  std::unordered_set<const ExprNode*> seen;
  return cost_of(value, seen);
}

bool reads_once(const Stage& stage, const Expr& load) {
  const std::vector<Axis> axes = stage.all_axes();
  Analyzer analyzer(axes);
  const Expr address = linearize(load->operands, load->buffer().shape());
  const auto solves_all = [&](const std::vector<Expr>& exprs) {
    return solve(exprs, exprs, vars_of(axes), analyzer).size() == axes.size();
  };
  return solves_all(load->operands) || solves_all({address});
}

}  // namespace kiln
