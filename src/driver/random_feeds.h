#pragma once

#include "kiln/compile.h"

namespace kiln {

/// Adds the same random arrays each time for the inputs that `feeds` lacks, sized by the options' shapes and
/// dims. A dimension that nothing decides is 1, or as near to it as its range allows.
Feeds with_random_feeds(const Model& model, Feeds feeds, const CompileOptions& options);

}  // namespace kiln
