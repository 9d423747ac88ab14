#pragma once

#include <string>
#include <vector>

#include "onnx/scope.h"

namespace kiln::onnx {

// A compiled model takes and gives only tensors. A sequence "x" passes as the two of an `ops::Ragged`, which
// are called "x" and "x.shapes". An optional "x" has the boolean "x.present" beside it.

inline std::string shapes_name(std::string_view name) { return std::string(name) + ".shapes"; }
inline std::string presence_name(std::string_view name) { return std::string(name) + ".present"; }

/// Defines the main graph's inputs. Returns the names of those that keep their default values.
std::vector<std::string> import_inputs(const ModelProto& model, CompileOptions options, GraphScope& scope);

void import_outputs(const std::vector<ValueInfo>& outputs, GraphScope& scope);

}  // namespace kiln::onnx
