#include "targets/cpu/rules/register_tile.h"

#include "arith/access.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/cpu/rules/common.h"

namespace kiln::cpu {
namespace {

/// Each row is a stream through the first-level cache, which has eight ways.
constexpr int64_t kMaxRows = 8;
constexpr int64_t kMaxVectors = 4;

/// One step of the reduction, on a core that starts two multiply-adds and two loads in each cycle.
double cycles_per_step(int64_t rows, int64_t vectors) {
  constexpr double kLatency = 4;
  constexpr double kCyclesPerVectorFromL2 = 2.5;
  constexpr double kInterference = 0.15;
  if (rows == 0 || vectors == 0) return 0;
  const auto loads = static_cast<double>(rows + vectors);
  const double bound = std::max({static_cast<double>(rows * vectors) / 2, loads / 2, kLatency,
                                 kCyclesPerVectorFromL2 * static_cast<double>(vectors)});
  return bound + kInterference * loads;
}

double cycles_for(int64_t all_rows, int64_t all_vectors, int64_t rows, int64_t vectors) {
  const auto panel = [&](int64_t width) {
    const int64_t full_tiles = all_rows / rows;
    return static_cast<double>(full_tiles) * cycles_per_step(rows, width) +
           cycles_per_step(all_rows % rows, width);
  };
  const int64_t full_panels = all_vectors / vectors;
  return static_cast<double>(full_panels) * panel(vectors) + panel(all_vectors % vectors);
}

}  // namespace

Expr Contraction::extent_of(const std::vector<size_t>& axes) const {
  return element_count(map(axes, [&](size_t axis) { return stage.axes[axis].extent; }));
}

bool Contraction::has_contiguous_panel() const {
  return stride_of(stage, panel, stage.axes[column_axis].var) == 1;
}

std::optional<Contraction> match_contraction(const Stage& stage) {
  const auto columns = contiguous_axis(stage);
  if (pattern_of(stage) != Pattern::Contraction || !columns) return std::nullopt;
  auto [scalars, panel] = factors_of(stage).value();
  const Expr& column = stage.axes[*columns].var;
  if (uses(scalars, column)) std::swap(scalars, panel);
  if (uses(scalars, column) || !uses(panel, column)) return std::nullopt;

  Contraction result{stage, panel, scalars, *columns};
  Analyzer analyzer(stage.all_axes());
  const Linear address = address_of(scalars->buffer(), scalars->operands, analyzer);
  const auto continues = [&](size_t outer, size_t inner) {
    const auto step = stride_along(address, stage.axes[outer].var);
    const auto inner_step = stride_along(address, stage.axes[inner].var);
    return step && inner_step && (*step - *inner_step * Linear::of(stage.axes[inner].extent)).is_zero();
  };
  std::vector<size_t> rows;
  for (size_t i = 0; i < stage.axes.size(); ++i) {
    const bool is_row = !is_int(stage.axes[i].extent, 1) && !uses(panel, stage.axes[i].var);
    if (i != *columns) (is_row ? rows : result.batch_axes).push_back(i);
  }
  auto inner = rows.end();
  while (inner != rows.begin() && (inner == rows.end() || continues(inner[-1], inner[0]))) --inner;
  result.outer_row_axes = {rows.begin(), inner};
  result.inner_row_axes = {inner, rows.end()};
  return result;
}

std::optional<int64_t> packed_width(const Contraction& contraction) {
  const Expr& lane = contraction.panel->operands.back();
  const bool is_packed = lane->op == Op::FloorMod &&
                         equal(lane->operands[0], contraction.stage.axes[contraction.column_axis].var);
  return is_packed ? lane->operands[1].as_int() : std::nullopt;
}

std::vector<RegisterTile> rank_tiles(const Contraction& contraction, const TargetInfo& target) {
  const int64_t lanes = lanes_for(contraction.stage, target);
  const int64_t all_rows = std::max<int64_t>(typical(contraction.extent_of(contraction.inner_row_axes)), 1);
  const int64_t all_vectors =
      std::max<int64_t>(ceil_div(typical(contraction.extent_of({contraction.column_axis})), lanes), 1);
  const int64_t given = packed_width(contraction).value_or(0);
  const int64_t most_vectors = std::min(kMaxVectors, all_vectors);
  const bool is_given = given % lanes == 0 && given >= lanes && given <= most_vectors * lanes;

  std::vector<RegisterTile> tiles;
  for (int64_t vectors = most_vectors; vectors >= 1; --vectors) {
    if (is_given && vectors * lanes != given) continue;
    // Beside the sums, registers hold one row of the panel and one broadcast scalar.
    const int64_t most_rows =
        std::min({(target.vector_registers - vectors - 1) / vectors, kMaxRows, all_rows});
    for (int64_t rows = most_rows; rows >= 1; --rows) tiles.push_back({rows, vectors * lanes});
  }
  return cheapest_first(tiles, [&](const RegisterTile& tile) {
    return cycles_for(all_rows, all_vectors, tile.rows, tile.columns / lanes);
  });
}

RegisterTile choose_tile(Schedule& s, const Contraction& contraction, const TargetInfo& target) {
  std::vector<RegisterTile> tiles = rank_tiles(contraction, target);
  narrow_by(s, "columns", tiles, &RegisterTile::columns);
  narrow_by(s, "rows", tiles, &RegisterTile::rows);
  return tiles.front();
}

}  // namespace kiln::cpu
