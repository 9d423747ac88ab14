#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "kiln/ops.h"
#include "onnx/node.h"

namespace kiln::onnx {

/// The outputs of a node, in order. Those at the end that the node does not name may be left out.
struct Outputs : Values {
  using Values::Values;
  Outputs(Tensor only) : Values{std::move(only)} {}
  Outputs(Value only) : Values{std::move(only)} {}
  Outputs(Values all) : Values(std::move(all)) {}
  Outputs(const std::vector<Tensor>& all) : Values(all.begin(), all.end()) {}
};

/// Defines a node's outputs in terms of its inputs, for every opset.
using OperatorImporter = std::function<Outputs(Node&)>;
/// An operator outside ONNX's own domain has that before its name: "com.microsoft.Gelu".
using OperatorTable = std::map<std::string_view, OperatorImporter>;

struct OperatorFamily {
  /// Its heading in the manual's table of operators, which is generated from these.
  std::string_view name;
  OperatorTable operators;
};
std::vector<OperatorFamily> operator_families();

/// Null if the operator is not supported.
const OperatorImporter* find_importer(const NodeProto& node);

// One file in operators/ for each family.
OperatorTable activation_operators();
OperatorTable attention_operators();
OperatorTable constant_operators();
OperatorTable control_operators();
OperatorTable elementwise_operators();
OperatorTable indexing_operators();
OperatorTable linear_operators();
OperatorTable loss_operators();
OperatorTable normalization_operators();
OperatorTable quantization_operators();
OperatorTable random_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable resize_operators();
OperatorTable sampling_operators();
OperatorTable selection_operators();
OperatorTable sequence_operators();
OperatorTable shape_operators();
OperatorTable signal_operators();
OperatorTable window_operators();

// ONNX Runtime's own, in operators/microsoft/.
OperatorTable microsoft_attention_operators();
OperatorTable microsoft_fused_operators();
OperatorTable microsoft_integer_operators();
OperatorTable microsoft_weight_operators();

}  // namespace kiln::onnx
