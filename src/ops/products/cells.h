#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

// One step of a recurrent layer. A state is a list of [batch, hidden] tensors, of which the first is the
// output.

using Activation = std::function<Expr(const Expr&)>;

struct Cell {
  /// For the state: [gates * hidden, hidden] and [gates * hidden].
  Tensor weight;
  Tensor bias;
  /// For the gates, then for the candidate, then for an LSTM's output.
  std::vector<Activation> activations;
  /// Bounds what goes into the gates and the candidate.
  std::optional<double> clip;
  /// LSTM: the weights by which the input, output and forget gates see the memory, if they do.
  Tensor peepholes;
  /// LSTM: forgets as much as it takes in.
  bool couples_gates = false;
  /// GRU: resets after the product with the weights.
  bool resets_late = false;
};

/// `input` is the step's input times its weights, [batch, gates * hidden].
using CellStep = std::vector<Tensor>(const Cell& cell, const Tensor& input, const std::vector<Tensor>& state);

CellStep rnn_step;
/// The gates are in the order update, reset, candidate.
CellStep gru_step;
/// The gates are in the order input, output, forget, candidate.
CellStep lstm_step;

}  // namespace kiln::ops
