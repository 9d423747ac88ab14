// Chooses the tile of sums that a contraction keeps in registers, by a model of the cycles that it takes.
// With 32 registers a large product gets 24 vectors of sums, such as 8 rows of 3. The model has an x86 core's
// costs, and has not been fitted to an Arm core.
#pragma once

#include <vector>

#include "compute/contraction.h"
#include "kiln/compile.h"

namespace kiln::cpu {

// A contraction in registers. Its right operand is read as vectors along the columns, a panel at a time, and
// its left operand is broadcast.

/// Whether the result is contiguous along a column, so that its vectors can be stored.
bool has_column_vectors(const Contraction& product);

/// That column. The product's other columns are one more batch.
inline const Axis& vector_axis(const Contraction& product) { return product.columns().back(); }

/// The inner row axes are fused and cut into tiles. They lie end to end in memory, unless tiles run on from
/// one line of a narrow picture into the next.
struct RowAxes {
  std::vector<Axis> outer;
  std::vector<Axis> inner;
};
RowAxes row_axes_of(const Contraction& product);

struct RegisterTile {
  int64_t rows;
  /// A whole number of vectors.
  int64_t columns;
  /// Where the sums are in tile registers, the groups of steps that one instruction takes. Otherwise 0.
  int64_t depth = 0;
  /// In tile registers, how many lines of a picture give the tile their rows, if those are short.
  int64_t lines = 1;
};

/// The last reduction axes before the group, as far as they lie end to end in the left operand.
std::vector<Axis> contiguous_steps(const Contraction& product);

/// The tiles that fit the registers, by the cycles that the whole product takes, its smaller last tiles
/// counted. If the weights have been packed, their panels decide the columns.
std::vector<RegisterTile> rank_tiles(const Contraction& product, const TargetInfo& target);

/// The first of those, unless tuning has found a better one.
RegisterTile choose_tile(Schedule& s, const Contraction& product, const TargetInfo& target);

}  // namespace kiln::cpu
