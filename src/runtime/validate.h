#pragma once

#include "runtime/program.h"

namespace kiln::runtime {

/// Throws unless the executor can follow the program: every index is in range, bodies nest, every dim
/// gets a value, and whatever is allocated when a run begins has a size that is known by then.
void validate(const Program& program);

}  // namespace kiln::runtime
