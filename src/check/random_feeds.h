#pragma once

#include "kiln/compile.h"

namespace kiln {

/// Adds the same random arrays each time for the inputs that are not given, sized by the options' shapes and
/// dims. A dimension that nothing decides is 1, or as near to it as its range allows. If the model
/// refuses the integers, it is tried on others.
Feeds with_random_feeds(const Model& model, const Feeds& given, const CompileOptions& options);

}  // namespace kiln
