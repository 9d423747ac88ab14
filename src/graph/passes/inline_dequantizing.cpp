// Left alone, the map that dequantises a layer's result would join that layer's kernel, which would then
// store floats. So it moves into its readers:
//
//   x[i] = float32(int32(q[i]) - 3) * 0.1
//   y[i] = x[i] + z[i]                     ->      y[i] = float32(int32(q[i]) - 3) * 0.1 + z[i]
#include "arith/typical.h"
#include "compute/contraction.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "graph/stage_tools.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// A zero point, a scale, and perhaps a clamp.
constexpr int64_t kDearest = 6;

bool dequantizes(const Stage& stage) {
  if (!stage.is_map() || size_of(stage.output().dtype()) == 1) return false;
  const Expr& value = stage.value();
  const bool pads =
      value->op == Op::IfThenElse && !value->operands[0]->reads_memory && is_const(value->operands[2]);
  if (cost_of(pads ? value->operands[1] : value) > kDearest) return false;
  const std::vector<Expr> loads = stage.loads();
  const auto is_parameter = [&](const Expr& load) {
    return 4 * typical(element_count(load->buffer().shape())) <= typical_count(stage.axes);
  };
  const std::vector<Expr> data = filter(loads, std::not_fn(is_parameter));
  return data.size() == 1 && is_byte_integer(data[0].dtype()) && std::ranges::none_of(loads, is_indirect);
}

}  // namespace

void inline_dequantizing(Graph& graph) {
  const BufferSet foldable = find_foldable(graph);
  const BufferMap<std::vector<size_t>> readers = find_readers(graph.stages);
  // A product of floats reads each many times, and wants its padding plain.
  const auto multiplies = [&](size_t stage) { return match_contraction(graph.stages[stage]).has_value(); };
  MapsByOutput sources;
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    Stage& stage = graph.stages[i];
    if (!stage.is_definition() || foldable.contains(stage.output())) continue;
    const auto is_source = [&](const Buffer& input) { return sources.contains(input); };
    if (std::ranges::any_of(stage.inputs(), is_source) && !multiplies(i) &&
        !(is_padding(stage) && std::ranges::any_of(readers.at(stage.output()), multiplies))) {
      stage.rewrite_exprs([&](const Expr& node) { return inline_load(node, sources); });
      // A sum would fuse the scale into its additions. A mean of levels often ends in a tie, which that could
      // send the other way.
      if (const Expr term = stage.value();
          stage.is_reduction() && term->op == Op::Mul && is_float(term.dtype())) {
        stage.value() = fma(term->operands[0], term->operands[1], constant(term.dtype(), 0));
      }
      stage.simplify();
    }
    if (dequantizes(stage)) sources.emplace(stage.output(), &stage);
  }
  remove_dead_stages(graph);
}

}  // namespace kiln
