#include "graph/state/fates.h"

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Whether the load takes the element at the stage's own axes.
bool is_own_element(const Expr& value, const Stage& stage) {
  Analyzer analyzer(stage.axes);
  return value->op == Op::Load &&
         equal(analyzer.simplify(value->operands), analyzer.simplify(vars_of(stage.axes)));
}

bool is_fork(const Stage& stage) {
  return stage.is_host() && std::ranges::all_of(steps_of(stage), [](const HostStep& step) {
           const auto* branch = std::get_if<Branch>(&step.kind());
           if (branch == nullptr) return std::holds_alternative<SizeRead>(step.kind());
           return branch->body.size() == 1 && std::holds_alternative<Graph>(branch->body[0].kind());
         });
}

bool wraps_round(const Expr& condition) {
  bool found = false;
  walk(condition, [&](const Expr& node) { found |= node->op == Op::FloorMod; });
  return found;
}

}  // namespace

FateFinder::FateFinder(const Graph& graph, const StateExtents& extents, bool is_branch)
    : graph_(graph),
      extents_(extents),
      is_branch_(is_branch),
      readers_(find_readers(graph.stages)),
      writers_(find_writers(graph.stages)) {}

Fate FateFinder::find(const Buffer& state, const Buffer& output) const {
  const Stage& copy = graph_.stages[writers_.at(output)];
  // For state that a branch leaves alone, Optimum returns a tensor with no batch, which could not be fed
  // back.
  const auto may_be = [](const Expr& next, const Expr& first) {
    return !is_int(next, 0) || is_int(first, 0);
  };
  if (is_branch_ && !std::ranges::equal(copy.output().shape(), extents_.first_shape(state), may_be))
    return fate::Stays{};
  if (!is_own_element(copy.value(), copy)) return fate::Replaced{};
  const Buffer& source = copy.value()->buffer();
  if (!can_prove_equal(source.shape(), copy.output().shape())) return fate::Replaced{};
  if (source == state) return fate::Stays{};
  if (!writers_.contains(source)) return fate::Replaced{};

  const size_t writer = writers_.at(source);
  if (is_fork(graph_.stages[writer]) && readers_.at(source).size() == 1)
    return fate::Branches{writer, source};
  if (const auto rewritten = match_rewritten(state, writer)) return *rewritten;
  return fate::Replaced{};
}

std::optional<fate::Rewritten> FateFinder::match_rewritten(const Buffer& state, size_t position) const {
  const Stage& stage = graph_.stages[position];
  if (!stage.is_map() || stage.value()->op != Op::IfThenElse) return std::nullopt;
  const std::vector<Expr>& parts = stage.value()->operands;
  const auto reads_state = [&](const Expr& value) {
    return std::ranges::any_of(loads_of(value), [&](const Expr& load) { return load->buffer() == state; });
  };
  const bool keeps_if_true = reads_state(parts[1]);
  const Expr& kept = keeps_if_true ? parts[1] : parts[2];
  const Expr& fresh = keeps_if_true ? parts[2] : parts[1];
  const std::vector<Axis> tested = axes_used(parts[0], stage.axes);
  // The rows of a ring are not in the order of time, so it could not be truncated.
  if (!is_own_element(kept, stage) || kept->buffer() != state || reads_state(parts[0]) ||
      reads_state(fresh) || tested.empty() || wraps_round(parts[0])) {
    return std::nullopt;
  }

  const size_t axis = index_of(vars_of(stage.axes), tested.back().var);
  for (size_t i = 0; i < stage.axes.size(); ++i) {
    if (i != axis && !extents_.agree(stage.axes[i].extent, state.shape()[i])) return std::nullopt;
  }
  Analyzer analyzer(stage.axes);
  const Expr keeps = analyzer.simplify(keeps_if_true ? parts[0] : ~parts[0]);
  return fate::Rewritten{position, axis, keeps,
                         equal(keeps, analyzer.simplify(tested.back().var < state.shape()[axis]))};
}

bool FateFinder::allows_in_place(const Buffer& state, const Fate& fate) const {
  const std::vector<size_t> readers = readers_.contains(state) ? readers_.at(state) : std::vector<size_t>();
  const auto is_only_reader = [&](size_t stage) { return readers.empty() || readers == std::vector{stage}; };
  const bool has_only_kernels =
      std::ranges::none_of(readers, [&](size_t reader) { return graph_.stages[reader].is_host(); });
  return std::visit(Overloaded{[&](const fate::Stays&) { return has_only_kernels; },
                               [&](const fate::Branches& own) { return is_only_reader(own.stage); },
                               [&](const fate::Rewritten& own) {
                                 return own.appends ? has_only_kernels : is_only_reader(own.stage);
                               },
                               [&](const fate::Replaced&) { return readers.empty(); }},
                    fate);
}

}  // namespace kiln
