#pragma once

#include "graph/groups/group.h"

namespace kiln {

/// How far float16 goes, where a model is not kept in float32.
enum class HalfUse : uint8_t {
  Storage,
  /// Both operands of a contraction are rounded to it, as tensor cores need.
  Operands,
  /// Sums of products are taken in it.
  Sums,
};

/// Stores as float16 the weights of products and the activations that pass between kernels. The graph's
/// ports keep their types, and so do biases, the statistics of norms, and what holds a value too large
/// for float16, such as an attention mask. `split_products` are sums of a product's parts, and count as that
/// product.
void narrow_precision(std::vector<Group>& groups, Graph& graph, HalfUse use, const BufferSet& split_products);

}  // namespace kiln
