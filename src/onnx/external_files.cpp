#include "onnx/external_files.h"

#include "onnx/tensor_reader.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::onnx {
namespace {

namespace fs = std::filesystem;

void gather_tensors(const GraphProto& graph, std::vector<EncodedTensor>& tensors);

void gather_tensors(const std::vector<Attribute>& attributes, std::vector<EncodedTensor>& tensors) {
  for (const Attribute& attribute : attributes) {
    if (const auto* tensor = std::get_if<EncodedTensor>(&attribute.value))
      append(tensors, dense_parts(*tensor));
    if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) gather_tensors(**graph, tensors);
  }
}

void gather_tensors(const GraphProto& graph, std::vector<EncodedTensor>& tensors) {
  for (const Initializer& initializer : graph.initializers) append(tensors, dense_parts(initializer.tensor));
  for (const NodeProto& node : graph.nodes) gather_tensors(node.attributes, tensors);
}

fs::path without_links(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::canonical(path, error);
  if (error) fail("{}: cannot read the file: {}", path.string(), error.message());
  return resolved;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

}  // namespace

std::set<fs::path> external_names(const Array& model_bytes) {
  const ModelProto proto = decode_model(model_bytes);
  std::vector<EncodedTensor> tensors;
  gather_tensors(proto.graph, tensors);
  for (const auto& [name, function] : proto.functions) {
    gather_tensors(function.defaults, tensors);
    gather_tensors(function.body, tensors);
  }

  std::set<fs::path> names;
  for (const EncodedTensor& tensor : tensors) {
    if (const auto name = external_name(tensor)) names.insert(*name);
  }
  return names;
}

fs::path find_external_file(const fs::path& model, const fs::path& name) {
  if (name.empty() || name.has_root_path() || *name.begin() == ".." ||
      name.native().find('\0') != std::string::npos) {
    fail("its external data '{}' lies outside the model's folder", name.string());
  }
  const fs::path folder = model.parent_path();
  fs::path file = without_links(folder / name);
  // In a download cache the model is itself a link, into the folder that has its data too.
  if (!lies_in(file, without_links(folder / ".")) && !lies_in(file, without_links(model).parent_path())) {
    fail(
        "its external data '{}' is a link to '{}', which lies outside the model's folder\n"
        "  hint: if that is the right file, copy it or make a hard link",
        name.string(), file.string());
  }
  return file;
}

}  // namespace kiln::onnx
