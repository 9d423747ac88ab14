#include "onnx/operators.h"

#include "onnx/node_order.h"

namespace kiln::onnx {
namespace {

OperatorTable all_operators() {
  OperatorTable all;
  for (auto& [family, rows] : operator_families()) {
    all.merge(rows);
    KILN_ASSERT(rows.empty());
  }
  return all;
}

}  // namespace

std::vector<OperatorFamily> operator_families() {
  return {
      {"Activations", activation_operators()},
      {"Attention", attention_operators()},
      {"Constants", constant_operators()},
      {"Control flow", control_operators()},
      {"Elementwise", elementwise_operators()},
      {"Indexing", indexing_operators()},
      {"Matrices", linear_operators()},
      {"Losses", loss_operators()},
      {"Normalisation", normalization_operators()},
      {"Quantisation", quantization_operators()},
      {"Random numbers", random_operators()},
      {"Recurrent", recurrent_operators()},
      {"Reductions", reduction_operators()},
      {"Resizing", resize_operators()},
      {"Sampling", sampling_operators()},
      {"Selection", selection_operators()},
      {"Sequences and optionals", sequence_operators()},
      {"Shapes", shape_operators()},
      {"Signals", signal_operators()},
      {"Windows", window_operators()},
      {"ONNX Runtime: attention", microsoft_attention_operators()},
      {"ONNX Runtime: fused", microsoft_fused_operators()},
      {"ONNX Runtime: integers", microsoft_integer_operators()},
      {"ONNX Runtime: packed weights", microsoft_weight_operators()},
  };
}

const OperatorImporter* find_importer(const NodeProto& node) {
  static const OperatorTable table = all_operators();
  const auto row = table.find(operator_of(node));
  return row != table.end() ? &row->second : nullptr;
}

}  // namespace kiln::onnx
