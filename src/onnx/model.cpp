// Decodes ONNX's protobuf messages by hand, so that names and weights stay views of the file. Each decoder
// starts with the field numbers of its message, which are those of onnx.proto.
#include "onnx/model.h"

#include <unordered_set>

#include "onnx/tensor_reader.h"
#include "onnx/wire.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/foreign_files.h"
#include "support/limits.h"

namespace kiln::onnx {
namespace {

GraphProto decode_graph(const Parts& message, int depth);

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

Attribute decode_attribute(std::string_view message, int depth) {
  enum : uint8_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kType = 20,
    kReference = 21,
    kSparseTensor = 22
  };
  enum class Type : int64_t {
    Float = 1,
    Int,
    String,
    Tensor,
    Graph,
    Floats,
    Ints,
    Strings,
    SparseTensor = 11
  };

  // Some writers leave out a value that is zero or empty, so the type decides which field counts.
  Attribute attribute;
  Type type{};
  double real = 0;
  int64_t integer = 0;
  std::string_view text;
  Parts tensor;
  Parts sparse_tensor;
  Parts graph;
  std::vector<double> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case kName: attribute.name = field.bytes(); break;
      case kFloat: real = field.real(); break;
      case kInt: integer = field.integer(); break;
      case kString: text = field.bytes(); break;
      case kTensor: tensor.push_back(field.bytes()); break;
      case kSparseTensor: sparse_tensor.push_back(field.bytes()); break;
      case kGraph: graph.push_back(field.bytes()); break;
      case kFloats: field.append_reals(reals); break;
      case kInts: field.append_integers(integers); break;
      case kStrings: texts.push_back(field.bytes()); break;
      case kType: type = static_cast<Type>(field.integer()); break;
      case kReference: attribute.reference = field.bytes(); break;
      default: break;
    }
  }
  AttributeValue& value = attribute.value;
  switch (type) {
    case Type::Float: value = real; break;
    case Type::Int: value = integer; break;
    case Type::String: value = text; break;
    case Type::Tensor: value = EncodedTensor{tensor}; break;
    case Type::SparseTensor: value = EncodedTensor{sparse_tensor, true}; break;
    case Type::Graph: value = std::make_shared<const GraphProto>(decode_graph(graph, depth + 1)); break;
    case Type::Floats: value = std::move(reals); break;
    case Type::Ints: value = std::move(integers); break;
    case Type::Strings: value = std::move(texts); break;
    default: break;
  }
  return attribute;
}

NodeProto decode_node(std::string_view message, int depth) {
  enum : uint8_t { kInput = 1, kOutput, kName, kOpType, kAttribute, kDomain = 7, kOverload };
  NodeProto node;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case kInput: node.inputs.push_back(field.text()); break;
      case kOutput: node.outputs.push_back(field.text()); break;
      case kName: node.name = field.text(); break;
      case kOpType: node.op_type = field.text(); break;
      case kAttribute: node.attributes.push_back(decode_attribute(field.bytes(), depth)); break;
      case kDomain: node.domain = canonical_domain(field.bytes()); break;
      case kOverload: node.overload = field.text(); break;
      default: break;
    }
  }
  return node;
}

Dimension decode_dimension(std::string_view message) {
  enum : uint8_t { kValue = 1, kName = 2 };
  Dimension dimension;
  for (Fields field(message); field.next();) {
    if (field.number() == kValue) dimension = {.value = field.integer()};
    if (field.number() == kName) dimension = {.name = field.text()};
  }
  return dimension;
}

std::vector<Dimension> decode_shape(const Parts& message) {
  enum : uint8_t { kDimension = 1 };
  std::vector<Dimension> shape;
  for (Fields field(message); field.next();) {
    if (field.number() == kDimension) shape.push_back(decode_dimension(field.bytes()));
  }
  return shape;
}

/// A TypeProto is one of several kinds, each in a field of its own. A field of another kind displaces the
/// first.
std::pair<uint32_t, Parts> decode_kind(const Parts& type) {
  enum : uint8_t { kDenotation = 6, kLastKind = 9 };
  std::pair<uint32_t, Parts> kind;
  for (Fields field(type); field.next();) {
    if (field.number() == kDenotation || field.number() > kLastKind) continue;
    if (field.number() != kind.first) kind = {field.number(), {}};
    kind.second.push_back(field.bytes());
  }
  return kind;
}

ValueInfo decode_value_info(std::string_view message) {
  enum : uint8_t { kName = 1, kType = 2 };
  enum : uint8_t { kTensor = 1, kSequence = 4, kOptional = 9 };
  enum : uint8_t { kElementType = 1, kShape = 2 };
  ValueInfo value = {name_in(Fields(message), kName)};
  auto [kind, type] = decode_kind(parts_of(Fields(message), kType));
  value.is_optional = kind == kOptional;
  if (value.is_optional) std::tie(kind, type) = decode_kind(parts_of(Fields(type), kElementType));
  value.is_sequence = kind == kSequence;
  if (value.is_sequence) std::tie(kind, type) = decode_kind(parts_of(Fields(type), kElementType));
  if (kind != kTensor) return value;
  for (Fields field(type); field.next();) {
    if (field.number() == kElementType) value.element_type = field.integer();
  }
  if (const Parts shape = parts_of(Fields(type), kShape); !shape.empty()) value.shape = decode_shape(shape);
  return value;
}

Initializer decode_initializer(const EncodedTensor& tensor) { return {tensor_name(tensor), tensor}; }

GraphProto decode_graph(const Parts& message, int depth) {
  check_subgraph_depth(depth);
  enum : uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
  GraphProto graph;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case kNode: graph.nodes.push_back(decode_node(field.bytes(), depth)); break;
      case kInitializer: graph.initializers.push_back(decode_initializer({{field.bytes()}})); break;
      case kInput: graph.inputs.push_back(decode_value_info(field.bytes())); break;
      case kOutput: graph.outputs.push_back(decode_value_info(field.bytes())); break;
      case kSparseInitializer:
        graph.initializers.push_back(decode_initializer({{field.bytes()}, true}));
        break;
      default: break;
    }
  }
  return graph;
}

// The version, if the operator set is ONNX's own.
std::optional<int64_t> decode_opset(std::string_view message) {
  enum : uint8_t { kDomain = 1, kVersion = 2 };
  if (!canonical_domain(name_in(Fields(message), kDomain)).empty()) return std::nullopt;
  std::optional<int64_t> version;
  for (Fields field(message); field.next();) {
    if (field.number() == kVersion) version = field.integer();
  }
  return version;
}

FunctionProto decode_function(std::string_view message) {
  enum : uint8_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpset = 9,
    kDomain = 10,
    kDefault = 11,
    kOverload = 13
  };
  FunctionProto function;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case kName: function.name = field.text(); break;
      case kInput: function.body.inputs.push_back({field.text()}); break;
      case kOutput: function.body.outputs.push_back({field.text()}); break;
      case kNode: function.body.nodes.push_back(decode_node(field.bytes(), 0)); break;
      case kOpset:
        if (const auto version = decode_opset(field.bytes())) function.opset = version;
        break;
      case kDomain: function.domain = canonical_domain(field.bytes()); break;
      case kDefault: function.defaults.push_back(decode_attribute(field.bytes(), 0)); break;
      case kOverload: function.overload = field.text(); break;
      default: break;
    }
  }
  return function;
}

ModelProto decode_model_message(std::string_view message) {
  enum : uint8_t { kIrVersion = 1, kGraph = 7, kOpset = 8, kFunction = 25 };
  ModelProto model;
  bool has_opsets = false;
  for (Fields field(message); field.next();) {
    if (field.number() == kIrVersion) model.ir_version = field.integer();
    if (field.number() == kFunction) {
      FunctionProto function = decode_function(field.bytes());
      model.functions.try_emplace({function.domain, function.name, function.overload}, std::move(function));
    }
    if (field.number() != kOpset) continue;
    has_opsets = true;
    if (const auto version = decode_opset(field.bytes())) model.opset = version;
  }
  // A file that is cut between two fields is still well-formed, but lacks one of these.
  const Parts graph = parts_of(Fields(message), kGraph);
  if (graph.empty() || !has_opsets) fail_as_damaged();
  model.graph = decode_graph(graph, 0);
  return model;
}

std::unordered_set<std::string_view> initializer_names(const GraphProto& graph) {
  std::unordered_set<std::string_view> names;
  for (const Initializer& initializer : graph.initializers) names.insert(initializer.name);
  return names;
}

}  // namespace

ModelProto decode_model(const Array& bytes) {
  if (bytes.size() == 0) fail("the file is empty");
  try {
    return decode_model_message(text_of(bytes_of(bytes)));
  } catch (const Error&) {
    reject_foreign_file(bytes_of(bytes));
    throw;
  }
}

void check_subgraph_depth(int depth) {
  if (depth > limits::kSubgraphDepth) {
    fail<UnsupportedError>("subgraphs nest more than {} deep", limits::kSubgraphDepth);
  }
}

std::vector<ValueInfo> fed_inputs(const GraphProto& graph) {
  const auto constants = initializer_names(graph);
  return filter(graph.inputs, [&](const ValueInfo& input) { return !constants.contains(input.name); });
}

std::vector<ValueInfo> inputs_with_defaults(const ModelProto& model) {
  if (model.ir_version < 4) return {};
  const auto constants = initializer_names(model.graph);
  return filter(model.graph.inputs, [&](const ValueInfo& input) { return constants.contains(input.name); });
}

std::vector<const GraphProto*> subgraphs_of(const NodeProto& node) {
  std::vector<const GraphProto*> graphs;
  for (const Attribute& attribute : node.attributes) {
    if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) graphs.push_back(graph->get());
  }
  return graphs;
}

}  // namespace kiln::onnx
