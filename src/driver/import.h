#pragma once

#include "graph/graph.h"
#include "kiln/compile.h"
#include "onnx/outline.h"

namespace kiln {

/// The model as imported, before any pass. Its constants may be views of the source. `outputs`, if there are
/// any, are the values that take the place of the model's own.
Graph import_graph(const OnnxSource& source, const CompileOptions& options,
                   const std::vector<std::string>& outputs = {});

/// The rest of `compile`.
Model compile_graph(Graph graph, const CompileOptions& options);

/// Moves each feed whose value the model must be specialised on to the options' values.
void specialize(const OnnxSource& source, CompileOptions& options, Feeds& feeds);

onnx::Outline read_outline(const OnnxSource& source);

/// A message for each node that cannot be imported.
std::vector<std::string> find_unsupported(const OnnxSource& source, const CompileOptions& options);

}  // namespace kiln
