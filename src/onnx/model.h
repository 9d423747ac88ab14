#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "kiln/array.h"
#include "onnx/wire.h"

namespace kiln::onnx {

// The parts of ONNX's messages that the importer reads. All text and data are views of the file.

/// A TensorProto or a SparseTensorProto that is still encoded. `TensorReader` decodes it.
struct EncodedTensor {
  Parts parts;
  bool is_sparse = false;
};

struct GraphProto;
using Subgraph = std::shared_ptr<const GraphProto>;

/// Kinds of value that no imported operator takes are the monostate.
using AttributeValue =
    std::variant<std::monostate, int64_t, double, std::string_view, EncodedTensor, Subgraph,
                 std::vector<int64_t>, std::vector<double>, std::vector<std::string_view>>;

struct Attribute {
  std::string_view name;
  AttributeValue value;
  /// In a function's body: the attribute of the call that gives the value.
  std::string_view reference;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  /// Empty for ONNX's own operators.
  std::string_view domain;
  /// Tells functions of one name apart.
  std::string_view overload;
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
  /// 0 unless it is declared as a tensor, as a sequence of tensors, or as an optional one of those.
  int64_t element_type = 0;
  std::optional<std::vector<Dimension>> shape;
  bool is_sequence = false;
  bool is_optional = false;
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

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  /// The version of ONNX's own operators, if the function states one.
  std::optional<int64_t> opset;
  std::vector<Attribute> defaults;
  GraphProto body;
};

struct ModelProto {
  int64_t ir_version = 0;
  /// The version of ONNX's own operators, if the model uses them.
  std::optional<int64_t> opset;
  GraphProto graph;
  /// By domain, name and overload.
  std::map<std::array<std::string_view, 3>, FunctionProto> functions;
};

/// The result refers to `bytes`, but does not keep them alive.
ModelProto decode_model(const Array& bytes);

void check_subgraph_depth(int depth);

/// The inputs that are not initializers. Older exporters list every initializer as an input too.
std::vector<ValueInfo> fed_inputs(const GraphProto& graph);

/// The main graph's other inputs, whose initializers a feed may replace. Before IR version 4, none may.
std::vector<ValueInfo> inputs_with_defaults(const ModelProto& model);

std::vector<const GraphProto*> subgraphs_of(const NodeProto& node);

}  // namespace kiln::onnx
