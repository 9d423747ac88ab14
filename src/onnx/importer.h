#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "frontend/source.h"
#include "kiln/array.h"
#include "onnx/tensor_reader.h"

namespace kiln::onnx {

struct ImportOptions {
  /// Names the model in errors.
  std::string source;
  /// The model's file, if it has one. External data lies beside it.
  std::optional<std::filesystem::path> path;
  /// If set, it stands in for those files.
  const ExternalData* external_data = nullptr;
  /// The user's options, of which the import reads those about inputs and state, and the seed.
  CompileOptions given;
  /// Values of the main graph that take the place of its outputs, if there are any.
  std::vector<std::string> outputs;
};

/// Turns the bytes of an ONNX file into a graph. Its weights are views of `bytes`, and keep them alive.
Graph import_model(const Array& bytes, const ImportOptions& options);

/// A message for each node that cannot be imported, in subgraphs and functions too. Of a node that depends on
/// such a node, only the operator can be checked.
std::vector<std::string> find_unsupported(const Array& bytes, const ImportOptions& options);

}  // namespace kiln::onnx
