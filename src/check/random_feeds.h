#pragma once

#include "check/open_sizes.h"
#include "kiln/compile.h"

namespace kiln {

struct RandomFeeds {
  /// With the given ones.
  Feeds feeds;
  /// The dimensions that nothing decided, and the sizes that they were given.
  DimValues chosen;
};

/// Adds the same random arrays each time for the inputs that are not given, sized by the options' shapes and
/// dims, or else by `sizes_to_try`. If the model refuses the integers or the sizes, it is tried on others.
RandomFeeds with_random_feeds(const Model& model, const Feeds& given, const CompileOptions& options);

}  // namespace kiln
