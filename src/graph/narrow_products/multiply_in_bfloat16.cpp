// Only the factors are rounded. Sums, and all that lies between products, stay float32.
#include "compute/pattern.h"
#include "graph/narrow_products/dot_form.h"
#include "graph/narrow_products/passes.h"

namespace kiln {
namespace {

Expr rounded(const Expr& value) { return cast(DType::BF16, value); }

std::optional<Expr> in_bfloat16(const Contraction& product, StageList& stages, const DotInstruction& dot,
                                bool has_tiles) {
  // Quantised weights stay as small as they are.
  if (product.right.is_decoded() || size_of(product.right.load.dtype()) < 2) return std::nullopt;
  // An open length may be 1 in a run, and that would not repay laying out an operand which only the run
  // knows.
  if (!stages.is_constant(product.right.value) && product.stage.is_symbolic()) return std::nullopt;
  Cells cells(product);
  const std::optional<Grouping> grouping = choose_grouping(stages, product, cells, dot, has_tiles);
  if (!grouping || (is_reread(product, product.left) && product.left.value->op != Op::Load))
    return std::nullopt;

  const Stage* const source = stages.map_behind(cells.value);
  const Expr padded =
      source != nullptr && is_padding(*source) ? source->value_at(cells.value->operands) : Expr();
  if (padded.defined() && padded->op == Op::IfThenElse) {
    const std::vector<Expr>& parts = padded->operands;
    cells.value =
        if_then_else(parts[0], converted_at_source(stages, rounded(parts[1]), cells), rounded(parts[2]));
  } else {
    cells.value = converted_at_source(stages, rounded(cells.value), cells);
  }
  const Expr left = store_left(stages, product, cells, grouping);
  return multiply_in_groups(stages, product, left, rounded(product.right.value), *grouping);
}

}  // namespace

BufferSet find_float_products(const Graph& graph) {
  BufferSet products;
  for (const Stage& stage : graph.stages) {
    if (pattern_of(stage) == Pattern::Contraction && stage.output().dtype() == DType::F32) {
      products.insert(stage.output());
    }
  }
  return products;
}

void multiply_in_bfloat16(Graph& graph, const BufferSet& products, std::span<const DotInstruction> dots) {
  const auto dot = std::ranges::find(dots, DType::BF16, &DotInstruction::left);
  if (dot == dots.end() || products.empty()) return;
  StageList stages(graph);
  for (Stage stage : graph.stages) {
    stages.begin(stage);
    const bool is_ours = stage.is_reduction() && products.contains(stage.output()) &&
                         !stages.foldable().contains(stage.output());
    const auto product = is_ours ? match_contraction(stage) : std::nullopt;
    if (const auto sums =
            product ? in_bfloat16(*product, stages, *dot, has_tiles_of(DType::BF16, dots)) : std::nullopt)
      stage.body = Stage::Map{*sums};
    stages.add(std::move(stage));
  }
  graph.stages = std::move(stages).finish();
  remove_dead_stages(graph);
}

}  // namespace kiln
