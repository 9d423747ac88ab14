#pragma once

#include "graph/fusion.h"
#include "graph/passes.h"

namespace kiln {

/// Stores as float16 the weights of products and the activations that pass between kernels. The graph's
/// ports keep their types, and so do biases, the statistics of norms, and what holds a value too large
/// for float16, such as an attention mask.
void narrow_precision(std::vector<Group>& groups, Graph& graph, HalfUse use);

}  // namespace kiln
