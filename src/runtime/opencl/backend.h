#pragma once

#include "runtime/backend.h"

namespace kiln::runtime {

/// For the targets "opencl" and "adreno". A run waits for the device once, and once more for each ReadSize.
std::unique_ptr<LoadedCode> load_on_opencl(const Program& program);

}  // namespace kiln::runtime
