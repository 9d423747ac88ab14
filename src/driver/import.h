#pragma once

#include "graph/graph.h"
#include "kiln/compile.h"

namespace kiln {

/// The model as imported, before any pass. Its constants may be views of the source.
Graph import_graph(const OnnxSource& source, const CompileOptions& options);

}  // namespace kiln
