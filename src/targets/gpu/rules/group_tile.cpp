// Chooses the tile of a product that goes through shared memory: its sides, its depth, and how many stages of
// copies are in flight. Candidates are ranked by an estimate of cycles, in which a tile that sticks out of
// the matrix counts whole. The estimate also counts the round trips to memory, and those decide the depth and
// the stages.
#include "targets/gpu/rules/group_tile.h"

#include <bit>

#include "arith/period.h"
#include "support/containers.h"
#include "support/integer.h"
#include "targets/choices.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMostSumsBesideWindows = 64 * kWarp;

/// Each is {rows, columns, steps}, and then the rows and columns of one thread's sums.
constexpr auto kPlainTiles = std::to_array<GroupTile>({
    {{128, 128, 16}, 8, 8},
    {{128, 64, 16}, 8, 4},
    {{64, 64, 16}, 4, 4},
    {{64, 32, 16}, 4, 4},
    {{32, 32, 16}, 2, 4},
    {{16, 32, 16}, 2, 4},
    {{64, 16, 16}, 2, 4},
});
/// The same with one warp's sums, for factors of two bytes. In the last three, layers of warps share the
/// depth, since so small a tile would otherwise have few warps.
constexpr auto kTensorCoreTiles = std::to_array<GroupTile>({
    {{128, 128, 32}, 64, 64, true},
    {{128, 128, 32}, 64, 32, true},
    {{128, 64, 32}, 64, 32, true},
    {{64, 64, 32}, 32, 32, true},
    {{64, 32, 32}, 32, 16, true},
    {{32, 32, 32}, 16, 16, true},
    {{16, 64, 32}, 16, 16, true},
    {{64, 16, 32}, 16, 16, true},
    {{64, 32, 32}, 32, 32, true, 2},
    {{32, 32, 64}, 32, 32, true, 4},
    {{16, 32, 64}, 16, 32, true, 4},
});

int64_t factor_bytes(const Contraction& product) {
  return std::max(size_of(product.left.narrow_value().dtype()),
                  size_of(product.right.narrow_value().dtype()));
}

/// Of the codes, scales and zero points that one step of the tile takes.
int64_t encoded_bytes(const TileShape& tile, const Contraction& product) {
  int64_t bytes = 0;
  for (const Expr& load : loads_of(product.right.value)) {
    const int64_t period = period_along(load, product.steps()[0].var);
    const bool is_aligned = period == 0 || tile.steps % period == 0 || period % tile.steps == 0;
    const int64_t rows = (period == 0 ? 1 : ceil_div(tile.steps, period)) + (is_aligned ? 0 : 1);
    bytes += static_cast<int64_t>(std::bit_ceil<uint64_t>(rows)) * tile.columns * size_of(load.dtype());
  }
  return bytes;
}

/// On their way out, the sums reuse the operands' shared memory. With one layer and no room, they stay in
/// registers instead.
int64_t shared_bytes(const GroupTile& tile, const Contraction& product, const TargetInfo& target) {
  const bool has_sums =
      tile.uses_tensor_cores && (tile.layers > 1 || tile.sum_bytes() <= target.shared_bytes);
  return std::max(tile.operand_bytes(product), has_sums ? tile.sum_bytes() : 0);
}

/// In cycles of one unit. Large tiles read less, but may leave units idle or stick far out of the matrix.
/// With few groups, what counts is how many round trips to memory lie end to end.
double cycles_for(const GroupTile& tile, const Contraction& product, const TargetInfo& target) {
  constexpr double kRoundTrip = 600;
  constexpr double kBarrier = 40;
  constexpr double kBytesInCycle = 32;
  constexpr double kSharedBytesInCycle = 128;
  constexpr double kMultiplyAddsInCycle = 128;
  constexpr int64_t kMostResidentWarps = 16;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const auto [rows, columns, steps] = tile.shape;
  const auto [batches, height, width] = sizes_of(product);
  const int64_t groups =
      ceil_div(batches * ceil_div(height, rows) * ceil_div(width, columns), target.compute_units);
  const int64_t resident = std::clamp<int64_t>(
      std::min(target.shared_bytes / shared_bytes(tile, product, target), kMostResidentWarps / tile.warps()),
      1, std::max<int64_t>(groups, 1));

  const int64_t bytes = steps * factor_bytes(product);
  double multiplying = real(rows * columns * steps) / kMultiplyAddsInCycle;
  double finishing = 0;
  if (tile.uses_tensor_cores) {
    const int64_t fetched = tile.warps() / tile.layers * (tile.own_rows + tile.own_columns) * bytes;
    multiplying = std::max(real(rows * columns * bytes) / 2048, real(fetched) / kSharedBytesInCycle);
    finishing = real(resident * tile.layers * rows * columns * 8) / kSharedBytesInCycle;
  }
  const double work =
      real(resident) * (multiplying + real((rows + columns) * bytes) / kBytesInCycle) + kBarrier;
  const double turn =
      tile.stages == 1 ? work + kRoundTrip : std::max(work, kRoundTrip / real(tile.stages - 1));
  const double turns = real(ceil_div(typical_count(product.steps()), steps));
  return real(groups) / real(resident) * (kRoundTrip + turns * turn + finishing);
}

/// By what factor a tile's steps may grow. A small tile does little work in a turn, so it takes more steps at
/// once to make fewer round trips to memory.
int64_t most_deepening(const TileShape& tile, bool slides) {
  const int64_t sides = tile.rows + tile.columns;
  if (sides <= 128 && !slides) return 4;
  return sides <= 192 ? 2 : 1;
}

/// Each tile at every depth and number of stages that is worth trying. Of those that cost the same, the
/// earlier is better.
std::vector<GroupTile> candidates(bool uses_tensor_cores, const Contraction& product,
                                  const TargetInfo& target) {
  const bool slides = product.left.slides && typical_count(product.window) > 1;
  std::vector<GroupTile> all;
  for (GroupTile tile : uses_tensor_cores ? std::span<const GroupTile>(kTensorCoreTiles) : kPlainTiles) {
    // A window's addresses need the registers that the largest tile of sums would take, and so does decoding.
    const bool needs_registers = product.steps().size() > 1 || product.right.is_decoded();
    if (needs_registers && tile.own_rows * tile.own_columns > kMostSumsBesideWindows) continue;
    if (uses_tensor_cores) tile.shape.steps *= 2 / factor_bytes(product);
    const int64_t deepest =
        tile.shape.steps * (target.has_async_copies ? most_deepening(tile.shape, slides) : 1);
    for (; tile.shape.steps <= deepest; tile.shape.steps *= 2) {
      for (const int64_t stages : {3, 4, 2, 1}) {
        tile.stages = stages;
        if (stages == 1 || target.has_async_copies) all.push_back(tile);
      }
    }
  }
  return all;
}

}  // namespace

int64_t GroupTile::warps() const {
  return layers * (shape.rows / own_rows) * (shape.columns / own_columns) / (uses_tensor_cores ? 1 : kWarp);
}

int64_t GroupTile::sum_bytes() const { return layers * shape.rows * (round_up(shape.columns, 32) + 8) * 4; }

int64_t GroupTile::operand_bytes(const Contraction& product) const {
  const int64_t size = factor_bytes(product);
  const auto bytes = [&](int64_t rows, int64_t length) { return rows * (round_up(length * size, 32) + 16); };
  const int64_t right =
      is_row_major(product) ? bytes(shape.steps, shape.columns) : bytes(shape.columns, shape.steps);
  const bool is_encoded = uses_tensor_cores && decodes_in_registers(product);
  return stages * (bytes(shape.rows, shape.steps) + (is_encoded ? encoded_bytes(shape, product) : right));
}

bool decodes_in_registers(const Contraction& product) {
  const Operand& weights = product.right;
  return weights.is_decoded() && size_of(weights.load.dtype()) == 1 && weights.panel_width() &&
         weights.panel_width() <= kCodesAtOnce && product.steps().size() == 1 && is_row_major(product);
}

const DotInstruction* find_dot(const Contraction& product, int64_t threads, const TargetInfo& target) {
  const auto suits = [&](const DotInstruction& dot) {
    // No instruction transposes bytes.
    return dot.threads == threads && dot.sums == product.stage.output().dtype() &&
           dot.left == product.left.narrow_value().dtype() &&
           dot.right == product.right.narrow_value().dtype() &&
           (size_of(dot.right) > 1 || !is_row_major(product));
  };
  const auto found = std::ranges::find_if(target.dot_instructions, suits);
  return found == target.dot_instructions.end() ? nullptr : &*found;
}

std::optional<GroupTile> choose_group_tile(Schedule& s, bool uses_tensor_cores, const Contraction& product,
                                           const TargetInfo& target) {
  const auto fitting = filter(candidates(uses_tensor_cores, product, target), [&](const GroupTile& tile) {
    return tile.warps() * kWarp <= target.max_threads &&
           shared_bytes(tile, product, target) <= target.shared_bytes;
  });
  if (fitting.empty()) return std::nullopt;
  std::vector<GroupTile> ranked = cheapest_first(fitting, [&](const GroupTile& tile) {
    // With two stages, any read that takes longer than the estimate stalls the whole group.
    return cycles_for(tile, product, target) * (tile.stages < 3 ? 2 : 1);
  });
  if (target.has_async_copies) narrow_by(s, "copies", ranked, &GroupTile::stages);
  narrow_by(s, "group_rows", ranked, [](const GroupTile& tile) { return tile.shape.rows; });
  narrow_by(s, "group_columns", ranked, [](const GroupTile& tile) { return tile.shape.columns; });
  narrow_by(s, "warps", ranked, &GroupTile::warps);
  if (uses_tensor_cores) narrow_by(s, "layers", ranked, &GroupTile::layers);
  if (target.has_async_copies)
    narrow_by(s, "depth", ranked, [](const GroupTile& tile) { return tile.shape.steps; });
  return ranked[0];
}

}  // namespace kiln::gpu
