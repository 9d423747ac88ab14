#include "onnx/operators.h"

namespace kiln::onnx {
namespace {

OperatorTable all_operators() {
  OperatorTable all;
  for (const auto family :
       {activation_operators, constant_operators, elementwise_operators, indexing_operators, linear_operators,
        normalization_operators, reduction_operators, resize_operators, shape_operators, window_operators}) {
    OperatorTable rows = family();
    all.merge(rows);
    KILN_ASSERT(rows.empty());
  }
  return all;
}

}  // namespace

const OperatorImporter* find_importer(const NodeProto& node) {
  static const OperatorTable table = all_operators();
  const auto row = table.find(node.op_type);
  return node.domain.empty() && row != table.end() ? &row->second : nullptr;
}

}  // namespace kiln::onnx
