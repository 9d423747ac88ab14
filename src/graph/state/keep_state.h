#pragma once

#include "graph/graph.h"
#include "kiln/compile.h"

namespace kiln {

/// Makes the graph keep the state that the options name in a stream's memory, and no longer give it as
/// outputs.
///
/// A state whose next value has its own rows, with others among or after them, is a cache. It is stored with
/// its rows outermost, so that no stride depends on their number, and only the new rows are written. Any
/// other is written to a second block, unless it stays as it is.
void keep_state(Graph& graph, const CompileOptions& options);

}  // namespace kiln
