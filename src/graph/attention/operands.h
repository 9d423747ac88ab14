// Exporters copy a whole cache, or write out a whole mask, on the way to attention. These passes leave it
// reading what is there already. They follow `inline_views_into_maps`.
#pragma once

#include "graph/graph.h"

namespace kiln {

/// The loads by which attention's two products read the keys and the values.
std::vector<Expr> find_keys_and_values(const Graph& graph);

/// Where the keys are scaled down by a constant, scales the queries instead, so that a cache is read where it
/// lies.
void scale_queries(Graph& graph);

/// Makes attention compute a large mask itself, so that it is never in memory. The mask must follow from what
/// is known of each query alone and each key alone, as `key <= query and is_token[key]` does.
void inline_masks(Graph& graph);

}  // namespace kiln
