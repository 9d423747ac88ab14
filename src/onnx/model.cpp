// Each message has an enumeration of its field numbers, which are those of onnx.proto.
#include "onnx/model.h"

#include "onnx/wire.h"
#include "support/error.h"

namespace kiln::onnx {
namespace {

// The last occurrence of a string or message field.
std::optional<std::string_view> find_field(std::string_view message, uint32_t number) {
  std::optional<std::string_view> found;
  for (Fields field(message); field.next();) {
    if (field.number() == number) found = field.bytes();
  }
  return found;
}

std::string_view find_name(std::string_view message, uint32_t number) {
  std::string_view name;
  for (Fields field(message); field.next();) {
    if (field.number() == number) name = field.text();
  }
  return name;
}

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

Attribute decode_attribute(std::string_view message) {
  enum : uint8_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kFloats = 7,
    kInts = 8,
    kType = 20
  };
  enum class Type : int64_t { Float = 1, Int = 2, String = 3, Tensor = 4, Floats = 6, Ints = 7 };

  // Some writers leave out a value that is zero or empty, so the type decides which field counts.
  std::string_view name;
  Type type{};
  double real = 0;
  int64_t integer = 0;
  std::string_view text;
  EncodedTensor tensor;
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case kName: name = field.bytes(); break;
      case kFloat: real = field.real(); break;
      case kInt: integer = field.integer(); break;
      case kString: text = field.bytes(); break;
      case kTensor: tensor.bytes = field.bytes(); break;
      case kFloats: field.append_reals(reals); break;
      case kInts: field.append_integers(integers); break;
      case kType: type = static_cast<Type>(field.integer()); break;
      default: break;
    }
  }
  switch (type) {
    case Type::Float: return {name, real};
    case Type::Int: return {name, integer};
    case Type::String: return {name, text};
    case Type::Tensor: return {name, tensor};
    case Type::Floats: return {name, std::move(reals)};
    case Type::Ints: return {name, std::move(integers)};
    default: return {name, std::monostate()};
  }
}

NodeProto decode_node(std::string_view message) {
  enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7 };
  NodeProto node;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case kInput: node.inputs.push_back(field.text()); break;
      case kOutput: node.outputs.push_back(field.text()); break;
      case kName: node.name = field.text(); break;
      case kOpType: node.op_type = field.text(); break;
      case kAttribute: node.attributes.push_back(decode_attribute(field.bytes())); break;
      case kDomain: node.domain = canonical_domain(field.bytes()); break;
      default: break;
    }
  }
  return node;
}

Dimension decode_dimension(std::string_view message) {
  enum : uint8_t { kValue = 1, kName = 2 };
  Dimension dimension;
  for (Fields field(message); field.next();) {
    if (field.number() == kValue) dimension.value = field.integer();
    if (field.number() == kName) dimension.name = field.text();
  }
  return dimension;
}

std::vector<Dimension> decode_shape(std::string_view message) {
  enum : uint8_t { kDimension = 1 };
  std::vector<Dimension> shape;
  for (Fields field(message); field.next();) {
    if (field.number() == kDimension) shape.push_back(decode_dimension(field.bytes()));
  }
  return shape;
}

ValueInfo decode_value_info(std::string_view message) {
  enum : uint8_t { kName = 1, kType = 2 };
  enum : uint8_t { kTensorType = 1 };
  enum : uint8_t { kElementType = 1, kShape = 2 };
  ValueInfo value = {find_name(message, kName)};
  const std::string_view type = find_field(message, kType).value_or("");
  for (Fields field(find_field(type, kTensorType).value_or("")); field.next();) {
    if (field.number() == kElementType) value.element_type = field.integer();
    if (field.number() == kShape) value.shape = decode_shape(field.bytes());
  }
  return value;
}

Initializer decode_initializer(std::string_view message) {
  enum : uint8_t { kName = 8 };
  return {find_name(message, kName), {message}};
}

GraphProto decode_graph(std::string_view message) {
  enum : uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
  GraphProto graph;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case kNode: graph.nodes.push_back(decode_node(field.bytes())); break;
      case kInitializer: graph.initializers.push_back(decode_initializer(field.bytes())); break;
      case kInput: graph.inputs.push_back(decode_value_info(field.bytes())); break;
      case kOutput: graph.outputs.push_back(decode_value_info(field.bytes())); break;
      case kSparseInitializer: fail<UnsupportedError>("sparse initializers are not supported");
      default: break;
    }
  }
  return graph;
}

// The version, if the operator set is ONNX's own.
std::optional<int64_t> decode_opset(std::string_view message) {
  enum : uint8_t { kDomain = 1, kVersion = 2 };
  if (!canonical_domain(find_field(message, kDomain).value_or("")).empty()) return std::nullopt;
  for (Fields field(message); field.next();) {
    if (field.number() == kVersion) return field.integer();
  }
  return std::nullopt;
}

}  // namespace

ModelProto decode_model(const Array& bytes) {
  enum : uint8_t { kGraph = 7, kOpset = 8 };
  if (bytes.size() == 0) fail("the file is empty");
  const std::string_view message(reinterpret_cast<const char*>(bytes.data()), bytes.byte_size());

  ModelProto model;
  bool has_opsets = false;
  for (Fields field(message); field.next();) {
    if (field.number() != kOpset) continue;
    has_opsets = true;
    if (const auto version = decode_opset(field.bytes())) model.opset = version;
  }
  // A file that is cut between two fields is still well-formed, but lacks one of these.
  const auto graph = find_field(message, kGraph);
  if (!graph || !has_opsets) fail_as_damaged();
  model.graph = decode_graph(*graph);
  return model;
}

}  // namespace kiln::onnx
