#include "onnx/operators.h"

namespace kiln::onnx {

OperatorTable microsoft_attention_operators() { return {}; }

}  // namespace kiln::onnx
