#pragma once

#include <optional>

#include "check/open_sizes.h"
#include "kiln/compile.h"

namespace kiln {

/// The dimensions that nothing decided, and the sizes that they were given.
struct ChosenDims {
  /// Why the sizes before these were passed over, if any were.
  enum class Halving : uint8_t { None, Refused, TooMuchWork };

  DimValues values;
  Halving halving = Halving::None;
};

struct RandomFeeds {
  /// With the given ones.
  Feeds feeds;
  ChosenDims chosen;
};

/// Adds the same random arrays each time for the inputs that are not given, sized by the options' shapes and
/// dims, or else by `SizesToTry`. If the model refuses the integers or the sizes, it is tried on others.
/// Sizes at which a run takes over `most_flops` are passed over, if the model accepts smaller ones.
RandomFeeds with_random_feeds(const Model& model, const Feeds& given, const CompileOptions& options,
                              std::optional<int64_t> most_flops = std::nullopt);

}  // namespace kiln
