// Turns pairs of inputs and outputs into state, before the graph is optimised. It first surveys how each
// state's next value is computed, in each branch of an If too, then decides how the state is stored, and then
// rewrites the graphs. It matches stages and not operators, so one rule serves every form of export. A state
// whose overwritten rows the model still reads cannot be updated in place, and is no cache.

#include "graph/state/keep_state.h"

#include <set>

#include "arith/simplify.h"
#include "graph/passes/passes.h"
#include "graph/state/state_writer.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// For some states, by their numbers: the output of one graph that gives the next value.
using Outputs = std::map<size_t, Buffer>;

/// Edits each branch of a fork, which then no longer gives `dropped`.
void edit_branches(Stage& fork, FunctionRef<void(Graph&)> edit, const Outputs& dropped = {}) {
  std::vector<HostStep> steps = steps_of(fork);
  for (HostStep& step : steps) {
    if (auto* branch = std::get_if<Branch>(&step)) edit(std::get<Graph>(branch->body[0]));
  }
  std::vector<Buffer> outputs = fork.outputs;
  for (const auto& [state, output] : dropped) std::erase(outputs, output);
  Stage edited = control_stage(std::move(steps), std::move(outputs));
  edited.origins = fork.origins;
  fork = std::move(edited);
}

[[noreturn]] void refuse_open_extent(const StatePair& pair, size_t axis) {
  fail(
      "state '{0}' never grows along axis {1}, and neither the model nor its other inputs give its size "
      "there\n"
      "  hint: give that, as in --dim {2}=4096; in Python and C++, the option is 'dims'",
      pair.input.name, axis, describe(pair.input.buffer.shape()[axis]));
}

/// State that starts with no elements must be able to get some.
void check_can_fill(const StatePair& pair, const Shape& first_shape) {
  for (size_t axis = 0; axis < first_shape.size(); ++axis) {
    const Expr& extent = pair.input.buffer.shape()[axis];
    if (!is_dim(extent) || !is_int(first_shape[axis], 0)) continue;
    const Expr next = substitute(pair.output.buffer.shape()[axis], {{extent, first_shape[axis]}});
    if (can_prove(next == 0)) refuse_open_extent(pair, axis);
  }
}

void check_can_start_empty(const StatePair& cache, size_t axis) {
  const Expr& length = cache.input.buffer.shape()[axis];
  if (can_prove_equal(cache.output.buffer.shape()[axis], length * 2)) {
    fail(
        "state '{0}' grows, but the model calls both its length and that of its new part '{1}'\n"
        "  hint: part them with --separate {0}; in Python and C++, the option is 'separate'",
        cache.input.name, name_of(length));
  }
  if (length->variable().min > 0) {
    fail("state '{}' starts empty, so the range of '{}' must start at 0", cache.input.name, name_of(length));
  }
}

class StateKeeper {
 public:
  StateKeeper(const Graph& graph, const CompileOptions& options)
      : pairs_(pair_state(graph, options)),
        extents_(graph, pairs_),
        stores_halves_(options.precision == Precision::Mixed || options.precision == Precision::Fp16),
        findings_(pairs_.size()) {}

  void run(Graph& graph) && {
    Outputs outputs;
    for (size_t i = 0; i < pairs_.size(); ++i) outputs.emplace(i, pairs_[i].output.buffer);
    survey(graph, outputs, false);
    for (size_t i = 0; i < pairs_.size(); ++i) states_.push_back(decide(pairs_[i], findings_[i]));
    rewrite(graph, outputs, false);
    graph.states = std::move(states_);
  }

 private:
  /// What the survey has found of one state, in all branches.
  struct Findings {
    std::set<size_t> axes;
    bool grows = false;
    bool allows_in_place = true;
  };

  void survey(Graph& graph, const Outputs& outputs, bool is_branch) {
    inline_views_into_maps(graph);
    const FateFinder finder(graph, extents_, is_branch);
    std::map<size_t, Outputs> forks;
    for (const auto& [number, output] : outputs) {
      const Buffer& state = pairs_[number].input.buffer;
      const Fate fate = finder.find(state, output);
      Findings& found = findings_[number];
      found.allows_in_place &= finder.allows_in_place(state, fate);
      if (const auto* branches = std::get_if<fate::Branches>(&fate)) {
        forks[branches->stage].emplace(number, branches->result);
      } else if (const auto* rows = std::get_if<fate::Rewritten>(&fate)) {
        found.axes.insert(rows->axis);
        found.grows |=
            !can_prove_equal(graph.stages[rows->stage].axes[rows->axis].extent, state.shape()[rows->axis]);
      }
    }
    for (const auto& [stage, results] : forks) {
      edit_branches(graph.stages[stage], [&](Graph& branch) { survey(branch, results, true); });
    }
  }

  State decide(const StatePair& pair, const Findings& found) const {
    const Buffer& input = pair.input.buffer;
    State state{pair.input, pair.output.name, extents_.first_shape(input), input};
    check_can_fill(pair, state.first_shape);
    state.first_value = pair.first_value;
    // To cut a cache short is to make zeros of its later rows, so it must have begun as zeros.
    if (found.axes.size() != 1 || state.first_value) return state;
    const size_t axis = *found.axes.begin();
    if (found.grows && is_dim(input.shape()[axis])) {
      check_can_start_empty(pair, axis);
      state.first_shape[axis] = int_constant(DType::I64, 0);
    }
    if (!found.grows && is_int(state.first_shape[axis], 0)) refuse_open_extent(pair, axis);
    if (!found.allows_in_place) return state;
    const DType dtype = stores_halves_ && input.dtype() == DType::F32 ? DType::F16 : input.dtype();
    state.stored = make_buffer(input.name(), dtype, rows_first(input.shape(), axis));
    state.axis = axis;
    state.grows = found.grows;
    return state;
  }

  void rewrite(Graph& graph, const Outputs& outputs, bool is_branch) const {
    // In the order of their stages, so that what one finds is there for the next.
    std::multimap<size_t, std::pair<size_t, fate::Rewritten>> caches;
    std::map<size_t, Outputs> forks;
    Outputs replaced;
    const FateFinder finder(graph, extents_, is_branch);
    for (const auto& [number, output] : outputs) {
      const Fate fate = finder.find(states_[number].input.buffer, output);
      const auto* rows = std::get_if<fate::Rewritten>(&fate);
      if (const auto* branches = std::get_if<fate::Branches>(&fate)) {
        forks[branches->stage].emplace(number, branches->result);
      } else if (rows != nullptr && states_[number].axis) {
        caches.emplace(rows->stage, std::pair(number, *rows));
      } else if (!std::holds_alternative<fate::Stays>(fate)) {
        replaced.emplace(number, output);
      }
    }

    StateWriter writer(graph);
    for (const auto& [stage, results] : forks) {
      edit_branches(graph.stages[stage], [&](Graph& branch) { rewrite(branch, results, true); }, results);
    }
    for (const auto& [stage, cache] : caches) writer.rewrite(states_[cache.first], cache.second);
    for (const auto& [number, output] : replaced) writer.replace(states_[number], output);
    for (const auto& [number, output] : outputs) writer.drop(output);
    std::move(writer).finish(states_);
  }

  const std::vector<StatePair> pairs_;
  const StateExtents extents_;
  const bool stores_halves_;
  std::vector<Findings> findings_;
  std::vector<State> states_;
};

}  // namespace

void keep_state(Graph& graph, const CompileOptions& options) {
  const bool is_asked_for = options.auto_state || !options.state.empty();
  if (is_asked_for || !graph.declared_states.empty()) StateKeeper(graph, options).run(graph);
}

}  // namespace kiln
