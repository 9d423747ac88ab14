#pragma once

#include "onnx/operators.h"

namespace kiln::onnx {

/// The factors of a recurrent layer's two products.
struct RecurrentFactors {
  /// W and R, as ONNX has them.
  Tensor input_weights;
  Tensor state_weights;
  /// If there is one, what the input and each step's state go through before their products. It sees the
  /// whole batch at once.
  Tensor (*quantize)(const Tensor&) = nullptr;
};

/// An LSTM with the node's attributes and its inputs 0 to 7, but for the weights.
Outputs import_lstm(Node& node, const RecurrentFactors& factors);

}  // namespace kiln::onnx
