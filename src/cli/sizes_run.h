#pragma once

#include <map>
#include <string>
#include <vector>

#include "check/random_feeds.h"
#include "support/json.h"

namespace kiln::cli {

/// The sizes at which a model ran. A time or a verdict means nothing without them, so every report has them.
struct SizesRun {
  std::map<std::string, std::vector<int64_t>> input_shapes;
  ChosenDims chosen;

  /// Such as "image: float32[1, 3, 224, 224]", for each input in the model's order.
  std::vector<std::string> describe_inputs(const Model& model) const;
  /// A line for each input, and then how to choose other sizes. It ends with an empty line.
  std::string to_text(const Model& model) const;
  /// The members "inputs", "chosen_dims" and "halved_because".
  Json to_json(const Model& model) const;
};

}  // namespace kiln::cli
