// Sizes at which to run a model whose user has named none. A time taken on a picture of one pixel, or on a
// sentence of one token, says nothing about the model.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kiln/compile.h"

namespace kiln {

using DimValues = std::map<std::string, int64_t>;

/// A dimension that is Kiln's to choose, as neither the given inputs nor the options decide it.
struct OpenDim {
  std::string name;
  DimRange range;
  int64_t usual = 1;
};

/// The sizes to try, in order. The first are realistic ones, moved as little as the model's conditions on its
/// shapes allow. The others halve down to 1, since a run may refuse what those conditions do not.
class SizesToTry {
 public:
  SizesToTry(const Model& model, const Feeds& given, const CompileOptions& options);

  const std::vector<OpenDim>& open() const { return open_; }
  /// Every dimension of the model. None after the smallest.
  std::optional<DimValues> next();

 private:
  DimValues usual_over(int64_t divisor) const;

  const Model& model_;
  DimValues decided_;
  std::vector<OpenDim> open_;
  int64_t largest_ = 1;
  int64_t divisor_ = 1;
  std::vector<DimValues> tried_;
};

/// None if it is neither a number, nor one of the dimensions, nor a formula over them.
std::optional<int64_t> value_of(const PortExtent& extent, const DimValues& dims);

}  // namespace kiln
