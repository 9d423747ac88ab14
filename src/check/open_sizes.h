// Sizes at which to run a model whose user has named none. A time taken on a picture of one pixel, or on a
// sentence of one token, says nothing about the model.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "kiln/compile.h"

namespace kiln {

using DimValues = std::map<std::string, int64_t>;

struct Sizes {
  /// Every dimension of the model.
  DimValues dims;
  /// Those that neither the given inputs nor the options decide.
  std::vector<std::string> chosen;
};

/// The sizes to try, in order. The first are realistic ones, moved as little as the model's conditions on its
/// shapes allow. The others halve down to 1, since a run may refuse what those conditions do not.
std::vector<Sizes> sizes_to_try(const Model& model, const Feeds& given, const CompileOptions& options);

}  // namespace kiln
