#include "targets/cpu/rules/register_tile.h"

#include "arith/access.h"
#include "compute/dot.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"
#include "targets/cpu/rules/common.h"
#include "targets/cpu/tile_products.h"
#include "targets/tiles.h"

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

/// One step of the whole product, with the smaller last tiles counted as they are.
double cycles_for(int64_t all_rows, int64_t all_vectors, int64_t rows, int64_t vectors) {
  const auto panel = [&](int64_t width) {
    const int64_t full_tiles = all_rows / rows;
    return static_cast<double>(full_tiles) * cycles_per_step(rows, width) +
           cycles_per_step(all_rows % rows, width);
  };
  const int64_t full_panels = all_vectors / vectors;
  return static_cast<double>(full_panels) * panel(vectors) + panel(all_vectors % vectors);
}

/// The last of the axes, and those before it that it continues in the operand.
std::vector<Axis> last_run(const Stage& stage, const Operand& operand, std::vector<Axis> axes) {
  Analyzer analyzer(stage.all_axes());
  const Linear address = address_of(operand.buffer(), operand.load->operands, analyzer);
  std::vector<Axis> run;
  for (; !axes.empty() && (run.empty() || continues(address, axes.back(), run.front())); axes.pop_back()) {
    run.insert(run.begin(), axes.back());
  }
  return run;
}

/// Whether a tile's rows run on from one line of a picture into the next. A short line fills its last tile
/// badly. Running on costs a division to find each row, which a deep product makes up for.
bool tiles_span_lines(const Contraction& product, const std::vector<Axis>& line) {
  constexpr int64_t kLongLine = 32;
  constexpr int64_t kDeep = 256;
  return !dot_group(product) && typical_count(line) < kLongLine && typical_count(product.steps()) >= kDeep;
}

/// The instruction that takes the product's groups: the one for tiles, or the one for a vector.
const DotInstruction* find_dot(const Contraction& product, const TargetInfo& target, bool for_tiles) {
  const auto found = std::ranges::find_if(target.dot_instructions, [&](const DotInstruction& dot) {
    return (dot.rows > 1) == for_tiles && dot.left == product.left.narrow_value().dtype() &&
           (!for_tiles || dot.right == product.right.load.dtype());
  });
  return dot_group(product) && found != target.dot_instructions.end() ? &*found : nullptr;
}

/// In a sum of blocks, each result has an integer for its block beside its float.
bool sums_blocks(const Contraction& product) {
  return product.stage.value().dtype() != product.stage.output().dtype();
}

/// The product's tile in the machine's tile registers, if it has those and would fill enough of them.
std::optional<RegisterTile> in_tile_registers(const Contraction& product, const TargetInfo& target) {
  constexpr int64_t kFewestRows = 6;
  constexpr int64_t kLeastDepth = 4;
  const DotInstruction* const dot = find_dot(product, target, true);
  if (dot == nullptr || product.left.is_decoded() || product.right.is_decoded() || sums_blocks(product) ||
      contiguous_steps(product).empty()) {
    return std::nullopt;
  }
  const RowAxes rows = row_axes_of(product);
  const Expr length = element_count(extents_of(rows.inner));
  const int64_t most_rows = int64_t{kTilesAcross} * dot->rows;
  RegisterTile tile{is_const(length) ? even_piece(*length.as_int(), most_rows) : most_rows,
                    int64_t{kTilesAcross} * dot->columns};
  if (tile.rows <= dot->rows && !rows.outer.empty()) tile.lines = kTilesAcross;
  const int64_t groups = element_count(extents_of(contiguous_steps(product))).as_int().value_or(1);
  for (tile.depth = kTileSide; groups % tile.depth != 0;) --tile.depth;
  const bool fits_panels =
      product.right.panel_width().value_or(tile.columns) == tile.columns ||
      is_true(vector_axis(product).extent <= std::min(tile.columns, *product.right.panel_width()));
  return fits_panels && typical(length) >= kFewestRows && tile.depth >= kLeastDepth && groups > 0
             ? std::optional(tile)
             : std::nullopt;
}

}  // namespace

std::vector<Axis> contiguous_steps(const Contraction& product) {
  std::vector<Axis> steps = last_run(product.stage, product.left, product.steps());
  steps.pop_back();
  return last_run(product.stage, product.right, steps);
}

bool has_column_vectors(const Contraction& product) {
  if (product.pattern() != Pattern::Contraction || product.columns().empty()) return false;
  const Stage& stage = product.stage;
  return equal(stage.axes[contiguous_axis(stage).value()].var, vector_axis(product).var);
}

RowAxes row_axes_of(const Contraction& product) {
  RowAxes rows{product.rows(), last_run(product.stage, product.left, product.rows())};
  if (tiles_span_lines(product, rows.inner)) rows.inner = rows.outer;
  rows.outer.resize(rows.outer.size() - rows.inner.size());
  return rows;
}

std::vector<RegisterTile> rank_tiles(const Contraction& product, const TargetInfo& target) {
  const int64_t lanes = lanes_for(product.stage, target);
  const int64_t all_rows = std::max<int64_t>(typical_count(row_axes_of(product).inner), 1);
  const int64_t all_vectors = std::max<int64_t>(ceil_div(typical(vector_axis(product).extent), lanes), 1);
  const int64_t given = product.right.panel_width().value_or(0);
  // The last panel of open columns is masked whole, so it had better be narrow.
  const int64_t most_vectors = std::min(is_const(vector_axis(product).extent) ? kMaxVectors : 2, all_vectors);
  const bool is_given = given % lanes == 0 && given >= lanes && given <= most_vectors * lanes;

  const DotInstruction* const dot = find_dot(product, target, false);
  const int64_t spare = 1 + (dot != nullptr ? dot->temporaries : 0);
  const int64_t for_each_sum = sums_blocks(product) ? 2 : 1;
  std::vector<RegisterTile> tiles;
  for (int64_t vectors = most_vectors; vectors >= 1; --vectors) {
    if (is_given && vectors * lanes != given) continue;
    // Beside the sums, registers hold one row of the panel and one broadcast scalar.
    const int64_t fitting = (target.vector_registers - vectors - spare) / (vectors * for_each_sum);
    const int64_t most_rows = std::min({std::max<int64_t>(fitting, 1), kMaxRows, all_rows});
    for (int64_t rows = most_rows; rows >= 1; --rows) tiles.push_back({rows, vectors * lanes});
  }
  const bool has_open_rows = !static_shape(extents_of(row_axes_of(product).inner));
  tiles = cheapest_first(tiles, [&](const RegisterTile& tile) {
    return cycles_for(has_open_rows ? round_up(all_rows, tile.rows) : all_rows, all_vectors, tile.rows,
                      tile.columns / lanes);
  });
  if (const auto large = in_tile_registers(product, target)) tiles.insert(tiles.begin(), *large);
  return tiles;
}

RegisterTile choose_tile(Schedule& s, const Contraction& product, const TargetInfo& target) {
  std::vector<RegisterTile> tiles = rank_tiles(product, target);
  narrow_by(s, "columns", tiles, &RegisterTile::columns);
  narrow_by(s, "rows", tiles, &RegisterTile::rows);
  return tiles.front();
}

}  // namespace kiln::cpu
