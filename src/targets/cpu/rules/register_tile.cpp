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

bool has_column_vectors(const Contraction& product) {
  if (product.pattern() != Pattern::Contraction || product.columns().empty()) return false;
  const Stage& stage = product.stage;
  return equal(stage.axes[contiguous_axis(stage).value()].var, vector_axis(product).var);
}

RowAxes row_axes_of(const Contraction& product) {
  Analyzer analyzer(product.stage.all_axes());
  const Linear address = address_of(product.left.buffer(), product.left.load->operands, analyzer);
  const auto continues = [&](const Axis& outer, const Axis& inner) {
    const auto step = stride_along(address, outer.var);
    const auto inner_step = stride_along(address, inner.var);
    return step && inner_step && (*step - *inner_step * Linear::of(inner.extent)).is_zero();
  };
  RowAxes rows{product.rows()};
  while (!rows.outer.empty() && (rows.inner.empty() || continues(rows.outer.back(), rows.inner.front()))) {
    rows.inner.insert(rows.inner.begin(), rows.outer.back());
    rows.outer.pop_back();
  }
  return rows;
}

std::vector<RegisterTile> rank_tiles(const Contraction& product, const TargetInfo& target) {
  const int64_t lanes = lanes_for(product.stage, target);
  const int64_t all_rows = std::max<int64_t>(typical_count(row_axes_of(product).inner), 1);
  const int64_t all_vectors = std::max<int64_t>(ceil_div(typical(vector_axis(product).extent), lanes), 1);
  const int64_t given = product.right.panel_width().value_or(0);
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

RegisterTile choose_tile(Schedule& s, const Contraction& product, const TargetInfo& target) {
  std::vector<RegisterTile> tiles = rank_tiles(product, target);
  narrow_by(s, "columns", tiles, &RegisterTile::columns);
  narrow_by(s, "rows", tiles, &RegisterTile::rows);
  return tiles.front();
}

}  // namespace kiln::cpu
