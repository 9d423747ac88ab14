#pragma once

#include "targets/gpu/rules/common.h"

namespace kiln::gpu {

/// How many threads a group has along x, y and perhaps z.
using GroupShape = std::vector<int64_t>;

/// A copy of a matrix's tile, which is the last two of its axes.
struct TileCopy {
  BlockRef block;
  /// Whether its source is contiguous along the rows of the tile. Otherwise it is read down the columns.
  bool is_contiguous = true;
  /// Of the contiguous runs in a row of the source, if those are shorter than the row.
  Expr run;
};

/// In each iteration of the loop, all the threads copy the tile to shared memory. With several stages, they
/// do so ahead of its use.
void copy_together(Schedule& s, const TileCopy& copy, LoopRef at, const GroupShape& group, int64_t stages);

/// The same for a part of packed weights, which keeps its layout.
void copy_as_it_lies(Schedule& s, BlockRef copy, LoopRef at, const GroupShape& group, int64_t stages);

}  // namespace kiln::gpu
