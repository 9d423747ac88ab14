#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "kiln/array.h"

namespace kiln::onnx {

struct ImportOptions {
  /// Names the model in errors.
  std::string source;
  /// Where external data lies. A model that did not come from a file has no folder.
  std::optional<std::filesystem::path> folder;
  /// Shapes for inputs, by name.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// The least and greatest size of named dimensions. Equal ends fix one.
  std::map<std::string, std::pair<int64_t, int64_t>> dims;
};

/// Turns the bytes of an ONNX file into a graph. Its weights are views of `bytes`, and keep them alive.
Graph import_model(const Array& bytes, const ImportOptions& options);

}  // namespace kiln::onnx
