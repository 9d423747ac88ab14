#pragma once

#include "targets/gpu/rules/common.h"

namespace kiln::gpu {

/// A contraction as batches of matrix products. A convolution's left matrix is its input, a row to a window.
struct Product {
  Stage stage;
  /// The loads of the two matrices. The right one has the axis along which the result is contiguous.
  Expr left;
  Expr right;
  std::vector<Axis> rows;
  std::vector<Axis> columns;
  /// The reduction's axes, less those of extent 1.
  std::vector<Axis> steps;

  /// Typical sizes.
  int64_t batches() const;
  int64_t height() const;
  int64_t width() const;
  int64_t depth() const;
  bool is_vector() const { return height() <= 1 || width() <= 1 || steps.empty(); }
  /// Whether the load moves by one element along the last of the axes.
  bool is_contiguous(const Expr& load, const std::vector<Axis>& axes) const;
  /// Whether the left matrix can be read in vectors along its rows. One that a window slides along cannot.
  bool has_vectors_of_steps() const;
  /// Whether the right matrix is read along its rows, rather than down its columns.
  bool is_row_major() const { return is_contiguous(right, columns) || !is_contiguous(right, steps); }
};

std::optional<Product> match_product(const Stage& stage);

struct TileShape {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t steps = 1;
};

/// A product that has been made a plain one of whole tiles. Its operands are copies, which hold all the
/// padding and the index arithmetic, and a map takes the result to its place.
struct PaddedProduct {
  BlockRef block;
  BlockRef left;
  BlockRef right;
  BlockRef result;
  /// Over the batches, if there is such a loop.
  std::vector<LoopRef> batch;
  LoopRef rows;
  LoopRef columns;
  /// With `fuses_steps` there is one of these, and otherwise one for each axis. The last is the padded one.
  std::vector<LoopRef> steps;

  struct Options {
    bool fuses_steps = false;
    bool fuses_epilogue = true;
  };
  PaddedProduct(Schedule& s, BlockRef contraction, const Product& product, TileShape tile, Options options);
};

}  // namespace kiln::gpu
