// Rounds the factors of float32 products to bfloat16, for targets that multiply those faster. Sums, and all
// that lies between products, stay float32.
#include "compute/pattern.h"
#include "graph/narrow_products/dot_form.h"
#include "graph/narrow_products/passes.h"

namespace kiln {
namespace {

Expr rounded(const Expr& value) { return cast(DType::BF16, value); }

/// The left operand's cells, rounded by whatever computes them.
Cells rounded_at_source(StageList& stages, const Contraction& product) {
  Cells cells(product);
  const Stage* const source = stages.map_behind(cells.value);
  const bool pads = source != nullptr && is_padding(*source) && !source->output()->panel_width;
  const Expr padded = pads ? source->value_at(cells.value->operands) : Expr();
  if (padded.defined() && padded->op == Op::IfThenElse) {
    const std::vector<Expr>& parts = padded->operands;
    cells.value =
        if_then_else(parts[0], converted_at_source(stages, rounded(parts[1]), cells), rounded(parts[2]));
  } else {
    cells.value = converted_at_source(stages, rounded(cells.value), cells);
  }
  return cells;
}

/// Whether the right operand repays being stored anew. An open length may be 1 in a run.
bool repays_storing(const Contraction& product, const StageList& stages) {
  return stages.is_constant(product.right.value) || !product.stage.is_symbolic();
}

std::optional<Expr> in_groups(const Contraction& product, StageList& stages, const DotInstruction& dot,
                              bool has_tiles) {
  // Quantised weights stay as small as they are.
  if (product.right.is_decoded() || size_of(product.right.load.dtype()) < 2 ||
      !repays_storing(product, stages)) {
    return std::nullopt;
  }
  const std::optional<Grouping> grouping = choose_grouping(stages, product, Cells(product), dot, has_tiles);
  if (!grouping || (is_reread(product, product.left) && product.left.value->op != Op::Load))
    return std::nullopt;
  const Expr left = store_left(stages, product, rounded_at_source(stages, product), grouping);
  return multiply_in_groups(stages, product, left, rounded(product.right.value), *grouping);
}

/// Tensor cores take their operands in any layout, so the sum keeps its axes.
Expr term_for_warps(const Contraction& product, StageList& stages) {
  const Operand& right = product.right;
  Expr factor = rounded(right.value);
  if (!right.is_decoded() && size_of(right.load.dtype()) > 1 && repays_storing(product, stages)) {
    factor = converted_at_source(stages, factor, Cells(product.swapped()));
  }
  const Expr left = product.left.is_decoded()
                        ? rounded(product.left.value)
                        : store_left(stages, product, rounded_at_source(stages, product), std::nullopt);
  return cast(DType::F32, left) * cast(DType::F32, factor);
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
  stages.rewrite_each([&](Stage& stage) {
    const bool is_ours = stage.is_reduction() && products.contains(stage.output()) &&
                         !stages.foldable().contains(stage.output());
    const auto product = is_ours ? match_contraction(stage) : std::nullopt;
    if (product && dot->threads > 1) {
      stage.value() = term_for_warps(*product, stages);
    } else if (const auto sums = product ? in_groups(*product, stages, *dot, has_tiles_of(DType::BF16, dots))
                                         : std::nullopt) {
      stage.body = Stage::Map{*sums};
    }
  });
}

}  // namespace kiln
