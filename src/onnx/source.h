#pragma once

#include "frontend/source.h"
#include "onnx/metadata.h"

namespace kiln::onnx {

/// Nothing is read yet. Bytes are not copied, and must outlive the result.
SourcePtr open(OnnxSource model);

/// A message for each node that cannot be imported.
std::vector<std::string> find_unsupported(const OnnxSource& model, const CompileOptions& options);

Metadata metadata_of(const OnnxSource& model);

}  // namespace kiln::onnx
