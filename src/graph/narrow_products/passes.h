#pragma once

#include <algorithm>
#include <span>

#include "graph/graph.h"
#include "kiln/target.h"

namespace kiln {

// The passes that keep sums and pools in narrow numbers, for dot instructions. `dots` has those for one
// vector, thread or warp, best first, and then any for a CPU's tiles.

/// Whether an instruction multiplies whole tiles whose left factors have that type.
inline bool has_tiles_of(DType left, std::span<const DotInstruction> dots) {
  return std::ranges::any_of(
      dots, [&](const DotInstruction& dot) { return dot.rows > 1 && dot.threads == 1 && dot.left == left; });
}

/// Takes a product of two quantised operands in integers. Scales and zero points move out of the sum.
void multiply_in_integers(Graph& graph, std::span<const DotInstruction> dots);

/// The same for weights that have a scale for each block of steps, where the model allows the other operand
/// to be rounded to int8 in those blocks.
void multiply_in_blocks(Graph& graph, std::span<const DotInstruction> dots);

/// Takes the greatest of a quantised tensor's values among its codes.
void pool_levels(Graph& graph);

/// The results of the float32 products that a graph has now.
BufferSet find_float_products(const Graph& graph);

/// Rounds the factors of those among `products` that are still products to bfloat16.
void multiply_in_bfloat16(Graph& graph, const BufferSet& products, std::span<const DotInstruction> dots);

}  // namespace kiln
