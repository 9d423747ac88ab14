// Finds the loop nests that Intel's AMX can run. The IR has no operation for tiles: the matmul rule leaves a
// plain nest of up to 32 rows, 16 groups of steps and 32 columns, so what the interpreter runs is what the
// instructions compute. This recognises such nests in lowered code, and keeps their sums in tile registers
// through the loops round them.
#pragma once

#include <vector>

#include <optional>
#include "ir/stmt.h"
#include "kiln/target.h"

namespace kiln::cpu {

/// A tile register holds up to so many rows, of so many words of 32 bits.
inline constexpr int kTileSide = 16;
/// The eight registers hold two tiles of each operand, and the four of their sums.
inline constexpr int kTilesAcross = 2;

/// A nest of loops that a CPU's tile instructions can run in its place:
///
///     for row: for k: for column: for j:
///       s[row, column] += widen(x[row, k, j]) * widen(w[k, column, j])
///
/// A loop over two lines of rows may lie round it.
struct TileProduct {
  struct Tile {
    Buffer buffer;
    /// In elements.
    Expr origin;
    Expr row_stride;
  };

  /// The identities of the nest's outermost loop, and of the outermost through which the sums stay in
  /// registers.
  int64_t nest;
  int64_t holder;
  /// The nest before the holder that only sets the sums to zero, if there is one. It need not run.
  std::optional<int64_t> zeroing;
  /// Whether the holder has anything to do.
  Expr has_work;
  /// Of every tile of sums. Where an extent is odd, two of them overlap, and agree.
  Expr height;
  Expr width;
  int64_t depth;
  std::vector<Tile> lefts;
  std::vector<Tile> rights;
  /// For each left tile, one for each right tile.
  std::vector<Tile> sums;
};

/// Those in a lowered function for which the target has an instruction.
std::vector<TileProduct> find_tile_products(const Function& function, const TargetInfo& target);

}  // namespace kiln::cpu
