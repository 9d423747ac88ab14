#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace kiln::onnx {

// What Kiln leaves out. One error lists all of it in a model, with a next step for each kind.

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 29;

void check_opset(int64_t opset);

/// Fails if the model needs an opset, an operator or a type that Kiln lacks. It passes over the nodes that
/// nothing reads, and over those in the branches of an If, which may be dead.
void refuse_what_is_lacking(const ModelProto& model);

/// For a node of an unknown operator that has turned out to be needed after all.
[[noreturn]] void refuse_unknown(const ModelProto& model, const NodeProto& node);

/// Whether to look into the branches of each If.
enum class Branches : uint8_t { Skip, Enter };

std::vector<const NodeProto*> unknown_nodes(const ModelProto& model, Branches branches);
std::string describe_unknown(const NodeProto& node);

}  // namespace kiln::onnx
