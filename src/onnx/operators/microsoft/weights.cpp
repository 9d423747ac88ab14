#include "onnx/operators.h"

namespace kiln::onnx {

OperatorTable microsoft_weight_operators() { return {}; }

}  // namespace kiln::onnx
