#pragma once

#include "runtime/backend.h"

namespace kiln::runtime {

/// Its backends keep their arena and scratch memory, so a warm run allocates nothing but its outputs. An
/// input is copied only if it is not aligned to its element size.
std::unique_ptr<LoadedCode> load_on_cpu(const Program& program, int threads);

}  // namespace kiln::runtime
