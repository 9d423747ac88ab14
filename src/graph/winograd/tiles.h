#pragma once

#include "graph/passes/passes.h"
#include "graph/winograd/bound.h"
#include "graph/winograd/convolution.h"

namespace kiln {

// Which of Winograd's tiles suit a convolution.

/// How many outputs a tile has in each direction. Empty for the direct form.
using WinogradTile = std::vector<int64_t>;

/// The ways to compute it, the fastest first.
std::vector<WinogradTile> rank_tiles(const Convolution& conv, const WinogradLimits& limits);

/// The best few of the ranked tiles that its filters allow, and the direct form.
std::vector<WinogradTile> shortlist(std::vector<WinogradTile> tiles, const Convolution& conv,
                                    const WinogradBound& bound);

/// As tuning names it: 43 is 4 x 3 outputs, and 0 is the direct form.
int64_t as_digits(const WinogradTile& tile);

}  // namespace kiln
