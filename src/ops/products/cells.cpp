#include "ops/products/cells.h"

namespace kiln::ops {
namespace {

// What `hidden` contributes to `count` gates from `first` on.
Tensor recur(const Cell& cell, const Tensor& hidden, int first, int count) {
  const Expr& size = hidden.shape()[1];
  const auto part = [&](const Tensor& x) { return slice(x, 0, first * size, (first + count) * size); };
  return bias_add(matmul(hidden, transpose(part(cell.weight), {1, 0})), part(cell.bias));
}

Expr activate(const Cell& cell, size_t which, const Expr& x) {
  return cell.activations[which](cell.clip ? min(max(x, -*cell.clip), *cell.clip) : x);
}

}  // namespace

std::vector<Tensor> rnn_step(const Cell& cell, const Tensor& input, const std::vector<Tensor>& state) {
  const Tensor sums = add(recur(cell, state[0], 0, 1), input);
  return {
      compute(state[0].shape(), [&](const Indices& at) { return activate(cell, 0, sums(at)); }, "hidden")};
}

std::vector<Tensor> gru_step(const Cell& cell, const Tensor& input, const std::vector<Tensor>& state) {
  const Tensor& hidden = state[0];
  const auto part = [&](const Tensor& x, int gate, const Indices& at) {
    return x(at[0], gate * hidden.shape()[1] + at[1]);
  };
  const Tensor sums = recur(cell, hidden, 0, cell.resets_late ? 3 : 2);
  const auto gate = [&](int which, const Indices& at) {
    return activate(cell, 0, part(input, which, at) + part(sums, which, at));
  };

  const auto reset_at = [&](const Indices& at) {
    return gate(1, at) * (cell.resets_late ? part(sums, 2, at) : hidden(at));
  };
  const Tensor reset = compute(hidden.shape(), reset_at, "reset");
  const Tensor recalled = cell.resets_late ? reset : recur(cell, reset, 2, 1);
  const auto next = [&](const Indices& at) {
    const Expr update = gate(0, at);
    return (1 - update) * activate(cell, 1, part(input, 2, at) + recalled(at)) + update * hidden(at);
  };
  return {compute(hidden.shape(), next, "hidden")};
}

std::vector<Tensor> lstm_step(const Cell& cell, const Tensor& input, const std::vector<Tensor>& state) {
  const Shape& shape = state[0].shape();
  const Tensor sums = add(recur(cell, state[0], 0, 4), input);
  const auto gate = [&](int which, const Tensor& memory, const Indices& at) {
    const Expr unit = which * shape[1] + at[1];
    const Expr total = sums(at[0], unit);
    return activate(cell, 0, cell.peepholes.defined() ? total + cell.peepholes(unit) * memory(at) : total);
  };
  const auto remember = [&](const Indices& at) {
    const Expr taken = gate(0, state[1], at);
    const Expr kept = cell.couples_gates ? 1 - taken : gate(2, state[1], at);
    return kept * state[1](at) + taken * activate(cell, 1, sums(at[0], 3 * shape[1] + at[1]));
  };
  const Tensor memory = compute(shape, remember, "memory");
  const auto output = [&](const Indices& at) {
    return gate(1, memory, at) * cell.activations[2](memory(at));
  };
  return {compute(shape, output, "hidden"), memory};
}

}  // namespace kiln::ops
