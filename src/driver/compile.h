#pragma once

#include "driver/code_memo.h"
#include "driver/listing.h"
#include "frontend/source.h"
#include "records/answers.h"
#include "targets/code_store.h"

namespace kiln {

// These take the whole road each time. The cache is a layer above.

Model compile_source(const Source& source, const CompileOptions& options, const CodeStore* kernels = nullptr);
Model compile_graph(Graph graph, const CompileOptions& options);

/// The text of one stage, as the public `emit` gives it.
std::string emit_source(const Source& source, std::string_view stage, const CompileOptions& options);

/// Of the kernels that `compile_source` makes.
Listings list_kernels(const Source& source, const CompileOptions& options);

/// One of the many compiles of a search.
struct Trial {
  Answers answers;
  CodeMemo& memo;
  /// The key of a kernel that could not be compiled.
  std::string culprit;
};
Model compile_trial(const Source& source, const CompileOptions& options, Trial& trial);

}  // namespace kiln
