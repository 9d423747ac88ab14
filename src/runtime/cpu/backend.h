#pragma once

#include "runtime/backend.h"

namespace kiln::runtime {

/// Once warm, its backends allocate nothing but outputs.
std::unique_ptr<LoadedCode> load_on_cpu(const Program& program, int threads);

}  // namespace kiln::runtime
