#include "onnx/external_files.h"

#include "onnx/tensor_reader.h"
#include "support/mapped_file.h"

namespace kiln::onnx {
namespace {

void gather_tensors(const GraphProto& graph, std::vector<EncodedTensor>& tensors);

void gather_tensors(const std::vector<Attribute>& attributes, std::vector<EncodedTensor>& tensors) {
  for (const Attribute& attribute : attributes) {
    if (const auto* tensor = std::get_if<EncodedTensor>(&attribute.value)) tensors.push_back(*tensor);
    if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) gather_tensors(**graph, tensors);
  }
}

void gather_tensors(const GraphProto& graph, std::vector<EncodedTensor>& tensors) {
  for (const Initializer& initializer : graph.initializers) tensors.push_back(initializer.tensor);
  for (const NodeProto& node : graph.nodes) gather_tensors(node.attributes, tensors);
}

}  // namespace

std::set<std::filesystem::path> external_files(const std::filesystem::path& model) {
  const Array bytes = map_file(model);
  const ModelProto proto = decode_model(bytes);
  std::vector<EncodedTensor> tensors;
  gather_tensors(proto.graph, tensors);
  for (const auto& [name, function] : proto.functions) {
    gather_tensors(function.defaults, tensors);
    gather_tensors(function.body, tensors);
  }

  TensorReader reader(bytes, model);
  std::set<std::filesystem::path> files;
  for (const EncodedTensor& tensor : tensors) {
    if (const auto file = reader.external_path(tensor)) files.insert(*file);
  }
  return files;
}

}  // namespace kiln::onnx
