#include "check/rounded_values.h"

#include <cmath>
#include "check/check.h"
#include "compute/loop_nests.h"
#include "graph/control.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// Of a product's largest value, where a factor has been rounded to int8.
constexpr double kInt8Tolerance = 2e-2;

bool quantizes(const Stage& stage) {
  const DType dtype = stage.output().dtype();
  if (!stage.is_map() || !is_integer(dtype) || size_of(dtype) > 2) return false;
  bool has_rounding = false;
  walk(stage.value(), [&](const Expr& node) { has_rounding |= node->op == Op::Round; });
  return has_rounding;
}

void add_output(Graph& graph, const Buffer& value) {
  const Buffer copy = graph.stages.emplace_back(copy_stage(value, "rounded")).output();
  graph.outputs.push_back({fmt::format("rounded value {}", graph.outputs.size()), copy});
}

/// A value that is off by the tolerance crosses to another level if it lies that near to a boundary.
std::optional<std::string> compare_levels(const Array& actual, const Array& expected, double tolerance) {
  if (actual.shape() != expected.shape()) return compare(actual, expected, tolerance);
  const DType dtype = expected.dtype();
  const double steps = std::ldexp(tolerance, traits(dtype).bits);
  int64_t moved = 0;
  int64_t furthest = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const auto level = [&](const Array& array) {
      return read_scalar(dtype, array.data() + i * size_of(dtype)).bits;
    };
    const int64_t distance = std::abs(level(actual) - level(expected));
    moved += distance != 0 ? 1 : 0;
    furthest = std::max(furthest, distance);
  }
  const double allowed = std::ceil(steps * static_cast<double>(expected.size()));
  if (static_cast<double>(furthest) <= std::ceil(steps) && static_cast<double>(moved) <= allowed)
    return std::nullopt;
  return fmt::format("{} of its {} levels differ, by up to {}", moved, expected.size(), furthest);
}

bool rounds(const std::vector<HostStep>& steps) {
  return std::ranges::any_of(steps, [](const HostStep& step) {
    return std::visit(
        Overloaded{
            [](const Graph& graph) { return !RoundedValues(graph).empty() || rounds_under_control(graph); },
            [](const Branch& branch) { return rounds(branch.body); },
            [](const Repeat& loop) { return rounds(loop.body); }, [](const auto&) { return false; }},
        step.kind());
  });
}

}  // namespace

bool rounds_under_control(const Graph& graph) {
  return std::ranges::any_of(graph.stages,
                             [](const Stage& stage) { return stage.is_host() && rounds(steps_of(stage)); });
}

RoundedValues::RoundedValues(const Graph& graph) : graph_(graph) {
  const BufferSet foldable = find_foldable(graph);
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    const Stage& stage = graph.stages[i];
    if (!stage.is_definition() || foldable.contains(stage.output()) || graph.is_read_outside(stage.output()))
      continue;
    if (quantizes(stage) || stage.output()->rounding_block) stages_.push_back(i);
  }
}

Graph RoundedValues::showing() const {
  Graph graph = graph_;
  for (const size_t stage : stages_) add_output(graph, graph_.stages[stage].output());
  return graph;
}

Graph RoundedValues::following(const std::vector<Array>& shown) const {
  Graph graph = graph_;
  for (const size_t stage : stages_) {
    const Buffer& value = graph_.stages[stage].output();
    const Buffer own = clone(value, value.name());
    graph.constants.emplace(value, shown[graph.outputs.size()]);
    graph.stages[stage].outputs = {own};
    add_output(graph, own);
  }
  return graph;
}

std::optional<RoundedValues::Difference> RoundedValues::compare(const std::vector<Array>& actual,
                                                                const std::vector<Array>& expected,
                                                                double tolerance) const {
  for (size_t i = graph_.outputs.size(); const size_t position : stages_) {
    const Stage& stage = graph_.stages[position];
    const auto text = stage.is_map()
                          ? compare_levels(actual[i], expected[i], tolerance)
                          : kiln::compare(actual[i], expected[i], std::max(tolerance, kInt8Tolerance));
    if (text) return Difference{stage.origins.front(), stage.output().name(), *text};
    ++i;
  }
  return std::nullopt;
}

}  // namespace kiln
