// Constant folding. Weights pass through here to be packed and transformed, so its speed matters. Each stage
// goes to the fastest evaluator that takes it: strided copies and products run at memory speed, other large
// maps a row at a time on every core, and the rest in the interpreter.

#include <list>

#include "compute/loop_nests.h"
#include "graph/passes/by_rows.h"
#include "graph/passes/passes.h"
#include "graph/passes/strided.h"
#include "ir/interpreter.h"
#include "lower/passes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/limits.h"
#include "support/parallel.h"
#include "support/progress.h"

namespace kiln {
namespace {

std::vector<Array> evaluate(const Stage& stage, const BufferMap<Array>& constants) {
  check_in();
  if (const auto result = evaluate_strided(stage, constants)) return {*result};
  if (const auto result = evaluate_by_rows(stage, constants)) return {*result};
  const std::vector<Buffer> inputs = stage.inputs();
  // Lowering keeps long sums accurate.
  return interpret(lower_blocks(to_function("constant", {stage}, inputs, stage.outputs)),
                   map(inputs, [&](const Buffer& input) { return constants.at(input); }));
}

/// In floating point, which cannot overflow.
double product_of(const Shape& shape) {
  double product = 1;
  for (const Expr& extent : shape) product *= static_cast<double>(extent.as_int().value());
  return product;
}

double rough_bytes_of(const Buffer& buffer) { return product_of(buffer.shape()) * size_of(buffer.dtype()); }

/// A small file can ask for any amount of work, so it is all counted before any is done.
void check_cost(const Graph& graph, const BufferSet& foldable,
                const BufferMap<std::vector<size_t>>& readers) {
  int64_t weight_bytes = 0;
  for (const auto& [buffer, data] : graph.constants) weight_bytes += static_cast<int64_t>(data.byte_size());
  const auto folds = [&](size_t stage) { return foldable.contains(graph.stages[stage].output()); };
  double bytes = 0;
  double steps = 0;
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    if (!folds(i)) continue;
    const Stage& stage = graph.stages[i];
    const auto hold = [&](double amount, int64_t limit, std::string_view unit) {
      if (amount <= static_cast<double>(limit)) return;
      fail<UnsupportedError>(
          "node '{}': computing the constants up to here takes {:.0f} {}, and the limit is {}",
          fmt::join(stage.origins, "', '"), amount, unit, limit);
    };
    for (const Buffer& output : stage.outputs) bytes += rough_bytes_of(output);
    steps += product_of(extents_of(stage.all_axes()));
    hold(bytes, limits::folded_bytes(weight_bytes), "bytes");
    hold(steps, limits::folding_steps(weight_bytes), "steps");
    for (const Buffer& input : stage.inputs()) {
      const std::vector<size_t>& own = readers.at(input);
      const bool is_released = own.back() == i && std::ranges::all_of(own, folds);
      if (is_released && !graph.constants.contains(input)) bytes -= rough_bytes_of(input);
    }
  }
}

/// The next stages to compute side by side: those among the first few that have their inputs, as far as their
/// results take little memory together.
std::vector<size_t> take_round(std::list<size_t>& waiting, const Graph& graph) {
  constexpr size_t kLookAhead = 64;
  constexpr double kMostBytes = 32 << 20;
  std::vector<size_t> round;
  double bytes = 0;
  auto next = waiting.begin();
  for (size_t seen = 0; seen < kLookAhead && next != waiting.end(); ++seen) {
    const Stage& stage = graph.stages[*next];
    const auto is_known = [&](const Buffer& input) { return graph.constants.contains(input); };
    if (!std::ranges::all_of(stage.inputs(), is_known)) {
      ++next;
      continue;
    }
    bytes += rough_bytes_of(stage.output());
    if (!round.empty() && bytes > kMostBytes) break;
    round.push_back(*next);
    next = waiting.erase(next);
  }
  return round;
}

}  // namespace

void fold_constants(Graph& graph) {
  const BufferSet foldable = find_foldable(graph);
  BufferMap<std::vector<size_t>> readers = find_readers(graph.stages);
  check_cost(graph, foldable, readers);
  std::vector<Stage> remaining;
  std::list<size_t> waiting;
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    if (foldable.contains(graph.stages[i].output())) {
      waiting.push_back(i);
    } else {
      remaining.push_back(graph.stages[i]);
    }
  }
  while (!waiting.empty()) {
    const std::vector<size_t> round = take_round(waiting, graph);
    const auto results = map_in_parallel(
        round.size(), [&](size_t i) { return evaluate(graph.stages[round[i]], graph.constants); });
    for (size_t i = 0; i < round.size(); ++i) {
      const Stage& stage = graph.stages[round[i]];
      for (size_t k = 0; k < results[i].size(); ++k) graph.constants.emplace(stage.outputs[k], results[i][k]);
      // What has served its last reader goes at once, so that a model is never held several times over.
      for (const Buffer& input : stage.inputs()) {
        std::erase(readers.at(input), round[i]);
        if (readers.at(input).empty()) graph.constants.erase(input);
      }
    }
  }
  graph.stages = std::move(remaining);
}

}  // namespace kiln
