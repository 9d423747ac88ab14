#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kiln/dtype.h"

namespace kiln {

/// A size, a name, or neither.
using DeclaredExtent = std::optional<std::variant<int64_t, std::string>>;

/// An input or an output as the file declares it, which may leave its type or its rank open.
struct DeclaredPort {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<DeclaredExtent>> shape;
  /// The type and the shape are then those of its elements.
  bool is_sequence = false;
  bool is_optional = false;
};

struct NodeOutline {
  std::string label;
  std::string op_type;
  /// Those of its subgraphs too.
  std::vector<std::string> reads;
  std::vector<std::string> outputs;
};

/// What a file says of its main graph, whether or not that can be imported.
struct Outline {
  std::vector<DeclaredPort> inputs;
  std::vector<DeclaredPort> outputs;
  /// In an order that can run.
  std::vector<NodeOutline> nodes;
  /// The inputs that have a default value, and so are not among the others.
  std::vector<DeclaredPort> defaults;
};

}  // namespace kiln
