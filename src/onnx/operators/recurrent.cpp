// RNN, GRU and LSTM. The inputs of all steps are multiplied by their weights at once, in one matrix product.
// Only the product with the state stays in the loop, whose body is one step of a cell (ops/products/cells.h).
#include "onnx/operators/recurrent.h"

#include <cctype>

#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "ops/check.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/math.h"
#include "ops/indexing/gather.h"
#include "ops/products/cells.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

enum class Direction : uint8_t { Forward, Reverse, Both };

struct Kind {
  ops::CellStep* step;
  int64_t gates;
  size_t states;
  Texts activations;
};

/// Numbers that go, in order, to those activations that take one.
class ParameterQueue {
 public:
  ParameterQueue(Node& node, std::string_view name) : values_(node.find<Reals>(name).value_or(Reals())) {}

  double take(double otherwise) { return taken_ < values_.size() ? values_[taken_++] : otherwise; }

 private:
  Reals values_;
  size_t taken_ = 0;
};

ops::Activation find_activation(std::string_view spelling, ParameterQueue& alphas, ParameterQueue& betas) {
  std::string name(spelling);
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  if (name == "sigmoid") return [](const Expr& x) { return sigmoid(x); };
  if (name == "tanh") return [](const Expr& x) { return tanh(x); };
  if (name == "relu") return [](const Expr& x) { return max(x, 0); };
  if (name == "softsign") return [](const Expr& x) { return x / (abs(x) + 1); };
  if (name == "softplus") return ops::math::softplus;
  if (name == "affine") return [a = alphas.take(1), b = betas.take(0)](const Expr& x) { return x * a + b; };
  if (name == "leakyrelu") return [a = alphas.take(0.01)](const Expr& x) { return select(x < 0, x * a, x); };
  if (name == "thresholdedrelu") return [a = alphas.take(1)](const Expr& x) { return select(x < a, 0, x); };
  if (name == "elu") {
    return [a = alphas.take(1)](const Expr& x) { return select(x < 0, ops::math::expm1(x) * a, x); };
  }
  if (name == "scaledtanh") {
    return [a = alphas.take(1), b = betas.take(1)](const Expr& x) { return tanh(x * b) * a; };
  }
  if (name == "hardsigmoid") {
    return [a = alphas.take(0.2), b = betas.take(0.5)](const Expr& x) { return min(max(x * a + b, 0), 1); };
  }
  fail("there is no activation '{}'", spelling);
}

std::vector<ops::Activation> read_activations(Node& node, const Texts& usual, int64_t pass) {
  const Texts names = node.find<Texts>("activations").value_or(concatenated(usual, usual));
  const int64_t each = std::ssize(usual);
  if (std::ssize(names) != 2 * each && std::ssize(names) != (pass + 1) * each) {
    fail("each direction has {} activations, but there are {} in all", each, names.size());
  }
  ParameterQueue alphas(node, "activation_alpha");
  ParameterQueue betas(node, "activation_beta");
  const auto all = map(names, [&](std::string_view name) { return find_activation(name, alphas, betas); });
  return {all.begin() + pass * each, all.begin() + (pass + 1) * each};
}

Tensor stack(const Tensors& parts, int64_t axis) {
  return ops::concat(map(parts, [&](const Tensor& part) { return ops::unsqueeze(part, {axis}); }), axis);
}

/// RNN, GRU or LSTM. A pass runs in one direction, and gives its output for every time and its last state.
class Layer {
 public:
  Layer(Node& node, Kind kind, RecurrentFactors factors)
      : node_(node),
        kind_(std::move(kind)),
        factors_(std::move(factors)),
        direction_(node.choice<Direction>("direction", {{"forward", Direction::Forward},
                                                        {"reverse", Direction::Reverse},
                                                        {"bidirectional", Direction::Both}})),
        passes_(direction_ == Direction::Both ? 2 : 1),
        is_batch_first_(node.flag("layout")),
        lengths_(node.optional_input(4)) {
    ops::check_rank(node.input(0), 3, "X");
    ops::check_float(node.input(0), "X");
    ops::check_rank(factors_.state_weights, 3, "R");
    x_ = swap_if_batch_first(ops::widen(node.input(0)));
    const auto declared = node.find<int64_t>("hidden_size");
    hidden_ = declared ? *declared : factors_.state_weights.shape()[2];
    if (lengths_.defined()) {
      ops::check_shape(lengths_, {batch()}, "sequence_lens");
      check_range(node, lengths_, 0, x_.shape()[0], "the length");
    }
  }

  Outputs import() {
    std::vector<Tensors> parts(1 + kind_.states);
    for (int64_t pass = 0; pass < passes_; ++pass) {
      const Tensors results = run(pass);
      for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
    }
    const Tensor y = stack(parts[0], 1);
    Tensors outputs = {is_batch_first_ ? ops::transpose(y, {2, 0, 1, 3}) : y};
    for (size_t i = 1; i < parts.size(); ++i) outputs.push_back(swap_if_batch_first(stack(parts[i], 0)));
    return map(outputs, [&](const Tensor& output) { return ops::cast(output, node_.input(0).dtype()); });
  }

 private:
  const Expr& batch() const { return x_.shape()[1]; }
  Expr units() const { return simplify(hidden_ * kind_.gates); }
  Tensor zeros(const Shape& shape) const { return ops::full(shape, constant(x_.dtype(), 0)); }
  Tensor swap_if_batch_first(const Tensor& x) const {
    return is_batch_first_ ? ops::transpose(x, {1, 0, 2}) : x;
  }

  /// The part of an input that a pass uses, which has this shape.
  Tensor weights(const Tensor& all, int64_t pass, const Shape& shape, std::string_view name) {
    ops::check_same_type({node_.input(0), all});
    ops::check_shape(all, concatenated({passes_}, shape), name);
    return ops::widen(ops::row_of(all, 0, pass));
  }

  Tensors initial_state(int64_t pass) {
    const Shape shape = is_batch_first_ ? Shape{batch(), passes_, hidden_} : Shape{passes_, batch(), hidden_};
    Tensors state;
    for (size_t index = 5; index < 5 + kind_.states; ++index) {
      const Tensor given = node_.has_input(index) ? ops::widen(node_.input(index)) : zeros(shape);
      ops::check_shape(given, shape, "the initial state");
      const auto element = [&](const Indices& at) {
        return is_batch_first_ ? given(at[0], pass, at[1]) : given(pass, at[0], at[1]);
      };
      state.push_back(compute({batch(), hidden_}, element, "initial_state"));
    }
    return state;
  }

  ops::Cell read_cell(int64_t pass, const Tensor& bias) {
    const bool is_lstm = kind_.step == ops::lstm_step;
    return {.weight = weights(factors_.state_weights, pass, {units(), hidden_}, "R"),
            .bias = bias,
            .activations = read_activations(node_, kind_.activations, pass),
            .clip = node_.find<double>("clip"),
            .peepholes =
                is_lstm && node_.has_input(7) ? weights(node_.input(7), pass, {3 * hidden_}, "P") : Tensor(),
            .couples_gates = is_lstm && node_.flag("input_forget"),
            .resets_late = kind_.step == ops::gru_step && node_.flag("linear_before_reset")};
  }

  /// `value` for the sequences that reach to `time`, and `otherwise` for those that have ended.
  Tensor while_running(const Expr& time, const Tensor& value, const Tensor& otherwise) const {
    if (!lengths_.defined()) return value;
    const auto element = [&](const Indices& at) {
      return select(time < cast(DType::I64, lengths_(at[0])), value(at), otherwise(at));
    };
    return compute(value.shape(), element, "running");
  }

  // Quantising takes its range from the whole batch. ONNX Runtime leaves out of it the times that no sequence
  // reaches, and the states of sequences that have ended.

  Tensor input_factor() const {
    if (factors_.quantize == nullptr) return x_;
    if (!lengths_.defined()) return factors_.quantize(x_);
    const Tensor longest = ops::cast(ops::reduce_max(lengths_, {0}), DType::I64);
    const auto element = [&](const Indices& at) { return select(at[0] < longest(Indices()), x_(at), 0); };
    return factors_.quantize(compute(x_.shape(), element, "reached"));
  }

  Tensors state_factor(const Expr& step, Tensors state) const {
    if (factors_.quantize == nullptr) return state;
    state[0] = factors_.quantize(while_running(step - 1, state[0], zeros(state[0].shape())));
    return state;
  }

  Tensors run(int64_t pass) {
    const Tensor biases =
        node_.has_input(3) ? weights(node_.input(3), pass, {2 * units()}, "B") : zeros({2 * units()});
    const Tensors bias = ops::split(biases, 0, {units(), units()});
    const Tensor weight = weights(factors_.input_weights, pass, {units(), x_.shape()[2]}, "W");
    Tensor inputs = ops::bias_add(ops::matmul(input_factor(), ops::transpose(weight, {1, 0})), bias[0], -1);
    const ops::Cell cell = read_cell(pass, bias[1]);

    const Expr& steps = x_.shape()[0];
    const bool is_reversed = direction_ == Direction::Reverse || pass == 1;
    // Sequences that share a range must take their first steps together, so each is reversed by itself.
    const bool reverses_each = is_reversed && lengths_.defined() && factors_.quantize != nullptr;
    if (reverses_each) inputs = ops::reverse_sequences(inputs, lengths_, 1, 0);
    const bool counts_down = is_reversed && !reverses_each;
    const Tensors results =
        node_.loop(steps, initial_state(pass), [&](const Expr& step, const Tensors& state) {
          const Expr time = counts_down ? steps - 1 - step : step;
          const Tensors next = kind_.step(cell, ops::row_of(inputs, 0, time), state_factor(step, state));
          Iteration iteration = {.rows = {while_running(time, next[0], zeros(next[0].shape()))}};
          for (size_t i = 0; i < next.size(); ++i) {
            iteration.carried.push_back(while_running(time, next[i], state[i]));
          }
          return iteration;
        });

    Tensors outputs = {counts_down ? ops::reverse(results.back(), 0) : results.back()};
    if (reverses_each) outputs[0] = ops::reverse_sequences(outputs[0], lengths_, 1, 0);
    // ONNX does not say what an empty sequence ends with. In ONNX Runtime it is zero.
    for (size_t i = 0; i < kind_.states; ++i) {
      outputs.push_back(while_running(0, results[i], zeros(results[i].shape())));
    }
    return outputs;
  }

  Node& node_;
  Kind kind_;
  RecurrentFactors factors_;
  Direction direction_;
  int64_t passes_;
  bool is_batch_first_;
  Tensor lengths_;
  /// [time, batch, features].
  Tensor x_;
  Expr hidden_;
};

OperatorImporter layer(const Kind& kind) {
  return [=](Node& node) { return Layer(node, kind, {node.input(1), node.input(2)}).import(); };
}

Kind lstm() { return {ops::lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}}; }

}  // namespace

Outputs import_lstm(Node& node, const RecurrentFactors& factors) {
  return Layer(node, lstm(), factors).import();
}

OperatorTable recurrent_operators() {
  return {
      {"GRU", layer({ops::gru_step, 3, 1, {"Sigmoid", "Tanh"}})},
      {"LSTM", layer(lstm())},
      {"RNN", layer({ops::rnn_step, 1, 1, {"Tanh"}})},
  };
}

}  // namespace kiln::onnx
