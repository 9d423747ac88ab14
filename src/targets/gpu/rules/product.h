// All three matmul rules see a contraction as a plain matrix product of whole tiles. `group_einsum` sorts its
// axes into batches, rows, columns and steps, which makes a convolution an implicit matmul, and `pad_einsum`
// rounds those up to the tile.
#pragma once

#include "targets/gpu/rules/common.h"

namespace kiln::gpu {

// A contraction as batches of matrix products. A convolution's left matrix is its input, a row to a window.

/// At typical sizes.
struct MatrixSizes {
  int64_t batches;
  int64_t height;
  int64_t width;
};
MatrixSizes sizes_of(const Contraction& product);

/// Whether it is cut into tiles. If not, it has one row or one column, and is better reduced.
bool has_tiles(const Contraction& product);

/// Whether the left matrix can be read in vectors along its rows. One that a window slides along cannot.
bool has_vectors_of_steps(const Contraction& product);

/// Whether the right matrix is read along its rows, rather than down its columns.
bool is_row_major(const Contraction& product);

struct TileShape {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t steps = 1;
};

/// A contraction that has been rewritten in that form. Its operands are copies, which hold all the padding
/// and the index arithmetic, and a map takes the result to its place.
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
  PaddedProduct(Schedule& s, BlockRef contraction, const Contraction& product, TileShape tile,
                Options options);
};

}  // namespace kiln::gpu
