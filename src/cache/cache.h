#pragma once

#include "frontend/source.h"

namespace kiln {

struct Compiled {
  Model model;
  bool is_from_cache = false;
};

/// The model as an earlier compile left it on disk, or else a new one. That is stored in the background, so
/// that the first run need not wait.
Compiled compile_through_cache(const Source& source, const CompileOptions& options);

/// Returns once nothing is being stored. A process waits for that before it exits.
void wait_for_cache();

}  // namespace kiln
