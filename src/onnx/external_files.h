#pragma once

#include <filesystem>
#include <set>

#include "kiln/array.h"

namespace kiln::onnx {

/// The other files that a model's tensors lie in, as paths from its folder. They may be absent, or out of
/// bounds.
std::set<std::filesystem::path> external_names(const Array& model_bytes);

/// Where such a file really lies. A model must not reach other files, by their names or through links that
/// came with it, so those are refused.
std::filesystem::path find_external_file(const std::filesystem::path& model,
                                         const std::filesystem::path& name);

}  // namespace kiln::onnx
