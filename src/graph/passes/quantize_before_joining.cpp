// A quantised Concat dequantises its parts, joins them and quantises the whole. If each part is quantised
// instead, that joins the kernel which computes it, and shared storage then leaves nothing to do for the
// rest.
#include <ranges>

#include "compute/pattern.h"
#include "graph/groups/group.h"
#include "graph/passes/passes.h"
#include "graph/stage_tools.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Whether the map makes a byte of each element of one wider tensor, wherever that stands.
bool quantizes_in_place(const Stage& stage) {
  const std::vector<Expr> loads = stage.loads();
  if (!stage.is_map() || loads.size() != 1 || !is_byte_integer(stage.output().dtype()) ||
      !is_float(loads[0].dtype()) || !reads_in_place(stage, loads[0]->buffer())) {
    return false;
  }
  const Expr element = make_var("element", loads[0]->type);
  const Expr formula =
      rewrite(stage.value(), [&](const Expr& node) { return node->op == Op::Load ? element : node; });
  return !uses_any(formula, vars_of(stage.axes));
}

void join_quantized_parts(Stage& quantizing, const Stage& joining, const Concatenation& whole,
                          std::vector<Stage>& stages) {
  const Expr formula = quantizing.value();
  const Expr& var = joining.axes[whole.axis].var;
  Expr joined;
  for (const Concatenation::Part& part : whole.parts | std::views::reverse) {
    std::vector<Axis> axes = joining.axes;
    axes[whole.axis].extent = part.extent;
    const Expr element = substitute(part.value, {{var, var + part.start}});
    const Expr level =
        rewrite(formula, [&](const Expr& node) { return node->op == Op::Load ? element : node; });
    Stage& piece = stages.emplace_back(tabulate(quantizing.output().name(), level, axes));
    piece.origins = quantizing.origins;
    piece.simplify();
    Indices within = vars_of(axes);
    within[whole.axis] = var - part.start;
    const Expr own = piece.output()(within);
    joined = joined.defined() ? if_then_else(var < part.start + part.extent, own, joined) : own;
  }
  quantizing.axes = joining.axes;
  quantizing.value() = joined;
  quantizing.origins = joining.origins;
  quantizing.simplify();
}

}  // namespace

void quantize_before_joining(Graph& graph) {
  const BufferMap<std::vector<size_t>> readers = find_readers(graph.stages);
  MapsByOutput maps;
  std::vector<Stage> stages;
  for (const Stage& original : graph.stages) {
    Stage stage = original;
    const auto source = quantizes_in_place(stage) ? maps.find(stage.inputs()[0]) : maps.end();
    if (source != maps.end() && readers.at(source->first).size() == 1) {
      if (const auto whole = match_concatenation(*source->second))
        join_quantized_parts(stage, *source->second, *whole, stages);
    }
    if (original.is_map()) maps.emplace(original.output(), &original);
    stages.push_back(std::move(stage));
  }
  graph.stages = std::move(stages);
  remove_dead_stages(graph);
}

}  // namespace kiln
