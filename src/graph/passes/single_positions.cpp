// What a language model computes for each token of a prompt, when only the last one's scores are read:
//
//   logits[b, t, n] = sum of x[b, t, k] * w[k, n]
//   last[b, n]      = logits[b, length - 1, n]
// ->
//   logits[b, 0, n] = sum of x[b, length - 1, k] * w[k, n]
//   last[b, n]      = logits[b, 0, n]
//
// That leaves `x` read at one position in turn, and so on back to the first stage that mixes positions.
#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "graph/control.h"
#include "graph/passes/passes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// The one index at which all the loads read that axis, if it is the same for every element.
std::optional<Expr> only_position(const std::vector<Expr>& loads, size_t axis) {
  const Expr& position = loads.front()->operands[axis];
  const auto is_there = [&](const Expr& load) { return equal(load->operands[axis], position); };
  return is_size(position) && std::ranges::all_of(loads, is_there) ? std::optional(position) : std::nullopt;
}

}  // namespace

void keep_last_positions(Graph& graph, const std::set<std::string>& outputs) {
  for (const std::string& name : outputs) {
    const auto port = std::ranges::find(graph.outputs, name, &Port::name);
    if (port == graph.outputs.end()) {
      fail("the option 'last_position' names the output '{}', which the model lacks; it has '{}'", name,
           fmt::join(map(graph.outputs, &Port::name), "', '"));
    }
    if (port->buffer.rank() < 3 || port->rank.defined()) {
      fail("output '{}' has the shape {}, and the option 'last_position' needs [batch, positions, ...]", name,
           describe(port->buffer.shape()));
    }
    Stage& copy = *std::ranges::find(graph.stages, port->buffer, &Stage::output);
    Axis& positions = copy.axes[1];
    Requirement has_one{simplify(positions.extent >= 1), Message("output '{}' has no last position", name)};
    if (is_false(has_one.condition)) fail("{}", has_one.message.text());
    copy.value() = substitute(copy.value(), {{positions.var, simplify(positions.extent - 1)}});
    positions.extent = int_constant(DType::I64, 1);
    port->buffer = edited(port->buffer, [&](TensorNode& node) { node.shape = extents_of(copy.axes); });
    copy.outputs = {port->buffer};

    const auto is_early = [&](const Expr& dim) {
      return std::ranges::any_of(graph.inputs,
                                 [&](const Port& input) { return uses(input.buffer.shape(), dim); });
    };
    if (std::ranges::all_of(variables_of(has_one.condition), is_early)) {
      graph.requirements.push_back(std::move(has_one));
    } else {
      graph.stages.insert(graph.stages.begin() + (&copy - graph.stages.data()), control_stage({has_one}, {}));
    }
  }
}

void compute_single_positions(Graph& graph) {
  const BufferMap<std::vector<size_t>> readers = find_readers(graph.stages);
  const BufferSet foldable = find_foldable(graph);
  Analyzer analyzer;
  for (const Requirement& requirement : graph.requirements) analyzer.assume(requirement.condition);

  for (Stage& stage : graph.stages | std::views::reverse) {
    const Buffer whole = stage.output();
    const auto is_definition = [&](size_t reader) { return graph.stages[reader].is_definition(); };
    if (!stage.is_definition() || stage.outputs.size() > 1 || graph.is_read_outside(whole) ||
        foldable.contains(whole) || !std::ranges::all_of(readers.at(whole), is_definition)) {
      continue;
    }
    std::vector<Expr> loads;
    for (const size_t reader : readers.at(whole)) {
      append(loads,
             filter(graph.stages[reader].loads(), [&](const Expr& load) { return load->buffer() == whole; }));
    }

    // The last axis stays whole, for the sake of vectors.
    for (size_t axis = 0; !loads.empty() && axis + 1 < stage.axes.size(); ++axis) {
      auto& [var, extent] = stage.axes[axis];
      const auto position = is_int(extent, 1) ? std::nullopt : only_position(loads, axis);
      const auto is_known = [&](const Expr& dim) { return uses(extent, dim); };
      if (!position || !std::ranges::all_of(variables_of(*position), is_known) ||
          !analyzer.can_prove((*position >= 0) & (*position < extent))) {
        continue;
      }
      stage.map_exprs([&](const Expr& value) { return substitute(value, {{var, *position}}); });
      extent = int_constant(DType::I64, 1);
      stage.outputs = {edited(whole, [&](TensorNode& node) { node.shape = extents_of(stage.axes); })};
      stage.simplify();
      for (const size_t reader : readers.at(whole)) {
        graph.stages[reader].rewrite_exprs([&](const Expr& node) {
          if (node->op != Op::Load || node->buffer() != whole) return node;
          Indices at = node->operands;
          at[axis] = extent - 1;
          return stage.output()(at);
        });
      }
    }
  }
}

}  // namespace kiln
