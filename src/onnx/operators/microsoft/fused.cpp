#include "onnx/operators.h"

namespace kiln::onnx {

OperatorTable microsoft_fused_operators() { return {}; }

}  // namespace kiln::onnx
