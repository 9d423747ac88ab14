#pragma once

#include <filesystem>
#include <set>

namespace kiln::onnx {

/// The other files that a model's tensors lie in.
std::set<std::filesystem::path> external_files(const std::filesystem::path& model);

}  // namespace kiln::onnx
