#pragma once

#include <optional>
#include <vector>

#include "compute/stage.h"
#include "kiln/compile.h"

namespace kiln::cpu {

/// A contraction as a matrix product. Axes are given by their positions in the stage.
struct Contraction {
  Stage stage;
  /// The load that is read as vectors along the columns, and the one that is broadcast.
  Expr panel;
  Expr scalars;
  size_t column_axis;
  /// The axes that only `scalars` has. The inner ones lie end to end in memory, and so act as one.
  std::vector<size_t> outer_row_axes;
  std::vector<size_t> inner_row_axes;
  /// All the others.
  std::vector<size_t> batch_axes;

  Expr extent_of(const std::vector<size_t>& axes) const;
  bool has_contiguous_panel() const;
  Expr depth() const { return element_count(extents_of(stage.reduce_axes)); }
};

std::optional<Contraction> match_contraction(const Stage& stage);

struct RegisterTile {
  int64_t rows;
  /// A whole number of vectors.
  int64_t columns;
};

/// The tiles that fit the registers, by the cycles that the whole product takes, its smaller last tiles
/// counted. If the weights have been packed, their panels decide the columns.
std::vector<RegisterTile> rank_tiles(const Contraction& contraction, const TargetInfo& target);

/// The first of those, unless tuning has found a better one.
RegisterTile choose_tile(Schedule& s, const Contraction& contraction, const TargetInfo& target);

/// The width of the panels that the contraction reads, if they are packed.
std::optional<int64_t> packed_width(const Contraction& contraction);

}  // namespace kiln::cpu
