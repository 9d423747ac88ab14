// Exporters copy a whole cache, or write out a whole mask, on the way to attention. These passes leave it
// reading what is there already. They follow `inline_views_into_maps`.
#pragma once

#include "graph/graph.h"

namespace kiln {

/// The loads by which its products read them.
std::vector<Expr> find_keys_and_values(const Graph& graph);

/// Where the keys are scaled down by a constant, scales the queries instead.
void scale_queries(Graph& graph);

/// Where a mask for each query and key follows from what is known of each alone, makes attention compute it.
void inline_masks(Graph& graph);

}  // namespace kiln
