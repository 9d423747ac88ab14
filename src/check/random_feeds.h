#pragma once

#include <optional>

#include "check/open_sizes.h"
#include "kiln/compile.h"

namespace kiln {

struct RandomFeeds {
  /// With the given ones.
  Feeds feeds;
  /// The dimensions that nothing decided, and the sizes that they were given.
  DimValues chosen;
  /// Whether larger ones were passed over as too much work.
  bool is_reduced = false;
};

/// Adds the same random arrays each time for the inputs that are not given, sized by the options' shapes and
/// dims, or else by `sizes_to_try`. If the model refuses the integers or the sizes, it is tried on others.
/// Sizes at which a run takes over `most_flops` are passed over, if the model accepts smaller ones.
RandomFeeds with_random_feeds(const Model& model, const Feeds& given, const CompileOptions& options,
                              std::optional<int64_t> most_flops = std::nullopt);

}  // namespace kiln
