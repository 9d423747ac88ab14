#pragma once

#include "driver/code_memo.h"
#include "driver/listing.h"
#include "frontend/source.h"
#include "records/answers.h"
#include "targets/code_store.h"

namespace kiln {

// These compile from scratch each time; the compile cache is a layer above. They take a source and not a
// finished graph, because a cache hit should not pay for an import, and because a model may have to be
// imported again for other values of its inputs.

Model compile_source(const Source& source, const CompileOptions& options, const CodeStore* kernels = nullptr);
Model compile_graph(Graph graph, const CompileOptions& options);

/// The text of one stage, as the public `emit` gives it.
std::string emit_source(const Source& source, std::string_view stage, const CompileOptions& options);

/// The trace, loops and code of each kernel that `compile_source` would make.
Listings list_kernels(const Source& source, const CompileOptions& options);

/// One of the tuner's many compiles of a model, with the answers that it is to try.
struct Trial {
  Answers answers;
  CodeMemo& memo;
  /// The key of a kernel that could not be compiled.
  std::string culprit;
};
Model compile_trial(const Source& source, const CompileOptions& options, Trial& trial);

}  // namespace kiln
