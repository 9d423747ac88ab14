#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace kiln {

/// The values of a graph in which two right engines may differ by far more than float32's rounding: the
/// levels that a quantiser gives, and products that may round a factor to int8. One such difference changes
/// every later layer. So the compiled code shows these values, and the interpreter goes on from what it
/// showed.
class RoundedValues {
 public:
  explicit RoundedValues(const Graph& graph);

  bool empty() const { return stages_.empty(); }

  /// The graph, with these values as further outputs.
  Graph showing() const;

  /// The same, but their readers take the last arrays of `shown` in their place.
  Graph following(const std::vector<Array>& shown) const;

  struct Difference {
    std::string node;
    std::string value;
    std::string text;
  };

  /// The first of them that differs by more than rounding explains, given the outputs of those two graphs.
  std::optional<Difference> compare(const std::vector<Array>& actual, const std::vector<Array>& expected,
                                    double tolerance) const;

 private:
  const Graph& graph_;
  std::vector<size_t> stages_;
};

/// Whether a branch or a loop has such values. Those cannot be shown.
bool rounds_under_control(const Graph& graph);

}  // namespace kiln
