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

/// The inner rows lie end to end in memory, and so act as one.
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
  /// There, short rows may be taken from several lines at once.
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
