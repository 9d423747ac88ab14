#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "kiln/array.h"

namespace kiln::onnx {

// The parts of ONNX's messages that the importer reads. All text and data are views of the file.

/// A TensorProto that is still encoded. `TensorReader` decodes it.
struct EncodedTensor {
  std::string_view bytes;
};

/// Subgraphs, sparse tensors and other kinds of value that no imported operator takes are the monostate.
using AttributeValue = std::variant<std::monostate, int64_t, double, std::string_view, EncodedTensor,
                                    std::vector<int64_t>, std::vector<double>>;

struct Attribute {
  std::string_view name;
  AttributeValue value;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  /// Empty for ONNX's own operators.
  std::string_view domain;
  /// An optional input or output that is left out has an empty name.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
};

struct Dimension {
  std::optional<int64_t> value;
  std::string_view name;
};

struct ValueInfo {
  std::string_view name;
  /// 0 if the value is not declared as a tensor.
  int64_t element_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct Initializer {
  std::string_view name;
  EncodedTensor tensor;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<Initializer> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

struct ModelProto {
  /// The version of ONNX's own operators, if the model uses them.
  std::optional<int64_t> opset;
  GraphProto graph;
};

/// The result refers to `bytes`, but does not keep them alive.
ModelProto decode_model(const Array& bytes);

}  // namespace kiln::onnx
