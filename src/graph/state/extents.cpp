#include "graph/state/extents.h"

#include "arith/analyzer.h"
#include "arith/linear.h"
#include "arith/simplify.h"
#include "support/containers.h"

namespace kiln {
namespace {

using Tie = StateExtents::Tie;

std::vector<Tie> ties_in(const Expr& equation) {
  std::vector<Tie> ties;
  if (equation->op != Op::Eq || equation->operands[0]->type != kIndex) return ties;
  const Linear difference = Linear::of(equation->operands[0] - equation->operands[1]);
  for (const Term& term : difference.terms()) {
    if (!is_dim(term.atom) || std::abs(term.coefficient) != 1) continue;
    const Expr other = (Linear::of(term.atom) - difference * term.coefficient).expr();
    if (is_dim(other) || is_const(other)) ties.emplace_back(term.atom, other);
  }
  return ties;
}

}  // namespace

StateExtents::StateExtents(const Graph& graph, const std::vector<StatePair>& pairs) {
  for (const Port& input : graph.inputs) {
    const auto is_this = [&](const StatePair& pair) { return pair.input.buffer == input.buffer; };
    if (std::ranges::none_of(pairs, is_this)) append(fed_dims_, filter(input.buffer.shape(), is_dim));
  }
  for (const Requirement& requirement : graph.requirements) add_ties(requirement.condition);
  certain_ties_ = ties_.size();
  for (const Stage& stage : filter(graph.stages, &Stage::is_host)) add_ties(steps_of(stage));
}

void StateExtents::add_ties(const Expr& condition) {
  for (const Expr& part : conjuncts(condition)) {
    append(ties_, ties_in(part));
    if (part->op != Op::Or) continue;
    walk(part, [&](const Expr& node) {
      append(loose_ties_, filter(ties_in(node), [](const Tie& tie) { return is_dim(tie.second); }));
    });
  }
}

void StateExtents::add_ties(const std::vector<HostStep>& steps) {
  const auto add_graph = [&](const Graph& graph) {
    for (const Requirement& requirement : graph.requirements) add_ties(requirement.condition);
    for (const Stage& stage : filter(graph.stages, &Stage::is_host)) add_ties(steps_of(stage));
  };
  for (const HostStep& step : steps) {
    std::visit(Overloaded{add_graph, [&](const Requirement& check) { add_ties(check.condition); },
                          [&](const Branch& branch) { add_ties(branch.body); },
                          [&](const Repeat& loop) { add_ties(loop.body); }, [](const auto&) {}},
               step.kind());
  }
}

bool StateExtents::is_fed(const Expr& size) const {
  return std::ranges::all_of(variables_of(size), [&](const Expr& dim) { return uses(fed_dims_, dim); });
}

std::map<std::string, int64_t> StateExtents::fixed() const {
  std::map<std::string, int64_t> sizes;
  for (const auto& [dim, other] : std::span(ties_).first(certain_ties_)) {
    if (const auto size = other.as_int(); size && !is_fed(dim)) sizes.emplace(name_of(dim), *size);
  }
  return sizes;
}

bool StateExtents::agree(const Expr& a, const Expr& b) const {
  return can_prove_equal(a, b) || std::ranges::any_of(ties_, [&](const auto& tie) {
           return (equal(tie.first, a) && equal(tie.second, b)) ||
                  (equal(tie.first, b) && equal(tie.second, a));
         });
}

Shape StateExtents::first_shape(const Buffer& state) const {
  Shape shape;
  for (const Expr& extent : state.shape()) {
    std::vector<Expr> candidates = {extent};
    for (const auto& [dim, other] : concatenated(ties_, loose_ties_)) {
      if (equal(dim, extent)) candidates.push_back(other);
    }
    candidates.push_back(int_constant(DType::I64, std::max<int64_t>(Analyzer().range(extent).min, 0)));
    shape.push_back(*std::ranges::find_if(candidates, [&](const Expr& size) { return is_fed(size); }));
  }
  return shape;
}

}  // namespace kiln
