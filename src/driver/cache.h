#pragma once

#include "support/function_ref.h"
#include "targets/target.h"

namespace kiln {

/// The model as an earlier compile left it on disk, or else what `compile` makes of these options. That is
/// stored in the background, so that the first run need not wait.
Model through_cache(const OnnxSource& source, const CompileOptions& options,
                    FunctionRef<Model(const CompileOptions&)> compile);

/// Returns once nothing is being stored. A process waits for that before it exits.
void wait_for_cache();

}  // namespace kiln
