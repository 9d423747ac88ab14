// The compile cache: whole compiled models on disk, under a key of everything that decides them.
//
// It takes a source and not a graph, so that a hit does not pay for importing the model. A miss still finds
// the code of each kernel that an earlier model had, in the `KernelCache`.
#pragma once

#include "frontend/source.h"

namespace kiln {

struct Compiled {
  Model model;
  bool is_from_cache = false;
};

/// Returns the cached model if there is one, and otherwise compiles it. A new model is stored in the
/// background, so that its first run need not wait.
Compiled compile_through_cache(const Source& source, const CompileOptions& options);

/// Returns once nothing is being stored. A process waits for that before it exits.
void wait_for_cache();

}  // namespace kiln
