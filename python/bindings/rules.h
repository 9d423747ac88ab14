#pragma once

#include "bindings/bindings.h"
#include "kiln/compile.h"

namespace kiln::python {

/// A rule that calls `function(schedule, block, target)`. Any thread may use, copy or drop it without the
/// GIL.
Rule to_rule(const nb::callable& function);

}  // namespace kiln::python
