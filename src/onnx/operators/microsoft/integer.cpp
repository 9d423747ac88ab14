#include "onnx/operators.h"

namespace kiln::onnx {

OperatorTable microsoft_integer_operators() { return {}; }

}  // namespace kiln::onnx
