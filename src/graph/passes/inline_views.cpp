// Turns reshapes, transposes, slices and broadcasts into index changes in their readers:
//
//   t[i, j] = x[j, i]
//   y[i, j] = t[i, j] + 1      ->      y[i, j] = x[j, i] + 1
//
// A reduction takes a view only if its addresses stay linear, and splits its own axes to keep them so.

#include "arith/access.h"
#include "arith/simplify.h"
#include "compute/contraction.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr int kLargestFreeValue = 200;

/// Cheaper to compute in place than to read.
bool is_free(const Stage& stage) {
  if (!stage.is_map() || stage.value()->size > kLargestFreeValue) return false;
  return is_view(stage) || (!stage.value()->reads_memory && cost_of(stage.value()) <= 4);
}

Stage with_inlined(Stage reader, const Stage& view) {
  reader.rewrite_exprs([&](const Expr& node) {
    return node->op == Op::Load && node->buffer() == view.output() ? view.value_at(node->operands) : node;
  });
  reader.simplify();
  return reader;
}

/// The terms of the stage's addresses that are not linear in its axes.
std::vector<Expr> nonlinear_terms(const Stage& stage) {
  Analyzer analyzer(stage.all_axes());
  // A product works out its batch once for all of its tiles.
  const auto product = match_contraction(stage);
  const bool has_tiles = product && product->pattern() == Pattern::Contraction;
  const std::vector<Expr> inner =
      vars_of(has_tiles ? concatenated(concatenated(product->rows(), product->columns()), stage.reduce_axes())
                        : stage.all_axes());
  std::vector<Expr> atoms;
  for (const Expr& load : stage.loads()) {
    const Linear address = address_of(load->buffer(), load->operands, analyzer);
    for (const Term& term : address.terms()) {
      const auto bends = [&](const Expr& factor) { return factor->op != Op::Var && uses_any(factor, inner); };
      append(atoms, filter(factors_of(term.atom), bends));
    }
  }
  return atoms;
}

/// Where an address has k / c or k % c, a reduction over k can run over both digits instead.
bool split_reduce_axis(Stage& stage, const Expr& atom) {
  if (atom->op != Op::FloorDiv && atom->op != Op::FloorMod) return false;
  const size_t position = index_of(vars_of(stage.reduce_axes()), atom->operands[0]);
  if (position == stage.reduce_axes().size()) return false;
  const Axis whole = stage.reduce_axes()[position];
  const auto count = exact_quotient(whole.extent, atom->operands[1]);
  if (!count || !is_const(atom->operands[1])) return false;
  const Axis high{make_var(name_of(whole.var)), *count};
  const Axis low{make_var(name_of(whole.var)), atom->operands[1]};
  Stage::Reduction& reduction = stage.reduction();
  reduction.axes[position] = low;
  reduction.axes.insert(reduction.axes.begin() + static_cast<ptrdiff_t>(position), high);
  reduction.values = substitute(reduction.values, {{whole.var, high.var * low.extent + low.var}});
  stage.simplify();
  return true;
}

/// Constant weights are packed in whatever order a product takes its steps. Those that a run brings lie in
/// one order, which a view of the other operand must not break up.
bool is_bound_to_its_steps(const Stage& stage, const BufferSet& foldable) {
  const auto product = match_contraction(stage);
  return product && !product->columns().empty() && !match_with_weights(stage, foldable);
}

/// A reduction reads each element many times, so it takes a view only if no division comes with it.
std::optional<Stage> with_inlined_linearly(const Stage& reader, const Stage& view,
                                           const BufferSet& foldable) {
  const size_t before = nonlinear_terms(reader).size();
  Stage result = with_inlined(reader, view);
  while (true) {
    const std::vector<Expr> atoms = nonlinear_terms(result);
    if (atoms.size() <= before) return result;
    if (is_bound_to_its_steps(reader, foldable)) return std::nullopt;
    if (std::ranges::none_of(atoms, [&](const Expr& atom) { return split_reduce_axis(result, atom); })) {
      return std::nullopt;
    }
  }
}

/// A broadcast. Stored, it would be far larger than its source, and would hide from a procedure's rule that
/// neighbouring points take the same steps.
bool repeats_elements(const Stage& view) {
  return std::ranges::any_of(
      view.axes, [&](const Axis& axis) { return is_real(axis) && !uses(view.value(), axis.var); });
}

/// Seeing an element again changes no maximum or minimum.
void skip_repeats(Stage& stage) {
  const auto op = stage.reduction().reducer->simple_op();
  if (op != Op::Max && op != Op::Min) return;
  for (Axis& axis : stage.reduction().axes) {
    if (!uses(stage.value(), axis.var)) axis.extent = simplify(min(axis.extent, 1));
  }
}

void inline_into(Graph& graph, bool reductions_too) {
  const BufferSet foldable = find_foldable(graph);
  BufferMap<const Stage*> views;
  for (Stage& stage : graph.stages) {
    stage.simplify();
    for (const Buffer& input : stage.inputs()) {
      if (!views.contains(input)) continue;
      const Stage& view = *views.at(input);
      if (stage.is_map()) {
        // A transposed constant is better laid out anew, once. A broadcast one is better left small.
        const bool is_better_folded = foldable.contains(input) && !foldable.contains(stage.output()) &&
                                      is_view(view) && reads_once(view, view.value());
        if (!is_better_folded) stage = with_inlined(stage, view);
      } else if (reductions_too && !stage.is_definition() && !stage.is_host() && repeats_elements(view)) {
        stage = with_inlined(stage, view);
      } else if (reductions_too && stage.is_reduction() && view.value()->reads_memory) {
        stage = with_inlined_linearly(stage, view, foldable).value_or(stage);
      }
    }
    if (reductions_too && stage.is_reduction()) skip_repeats(stage);
    if (is_free(stage)) views.emplace(stage.output(), &stage);
  }
  remove_dead_stages(graph);
}

}  // namespace

void inline_views_into_maps(Graph& graph) { inline_into(graph, false); }
void inline_views(Graph& graph) { inline_into(graph, true); }

}  // namespace kiln
