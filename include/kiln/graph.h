#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kiln/array.h"
#include "kiln/tensor.h"

namespace kiln {

class Source;

/// A model of one's own, from inputs, constants and any tensor expressions over them. `compile` takes it down
/// the same road as an ONNX file: its constants are folded and packed, and its stages fused.
///
///     GraphBuilder graph;
///     const Tensor x = graph.input("x", {dim("batch"), 64});
///     graph.output("y", ops::relu(ops::matmul(x, graph.constant("w", weights))));
///     const Model model = compile(graph);
///
/// A call that fails changes nothing, but for what `define`'s work has added by then. Copies are independent.
class GraphBuilder {
 public:
  /// Every read must be proved in bounds. A front end whose source has checked its shapes already may ask to
  /// be trusted with those that depend on open sizes.
  explicit GraphBuilder(bool trust_sizes = false);

  /// A run is given it by `name`. Each symbolic dimension of the model must be a whole extent of some input.
  Tensor input(const std::string& name, const Shape& shape, DType dtype = DType::F32);
  /// The data is shared, and must not change until the model has been compiled.
  Tensor constant(const std::string& name, const Array& data);
  /// Gives a name to the work behind `result` that has none yet. Profiles and errors show it, as they do an
  /// ONNX node's. Other work is named after its tensor. Returns `result`.
  Tensor node(const std::string& name, const Tensor& result);
  /// `result` must lead back to this builder's inputs and constants.
  void output(const std::string& name, const Tensor& result);

  /// An input that a stream holds from run to run. `update` gives it its next value.
  Tensor state(const std::string& name, const Array& first_value);
  void update(const Tensor& state, const Tensor& next);

  /// Calls `work`, and names what it returns as `node` does. While it runs, a condition on sizes that an
  /// operator cannot prove is no error, and each run checks it instead. Each run also checks what the calls
  /// below require, with errors that name the node.
  std::vector<Tensor> define(const std::string& name, const std::function<std::vector<Tensor>()>& work);
  /// `condition` is on dimensions, or on single elements of tensors.
  void require(const Expr& condition, const std::string& message);
  /// Each of the integers must lie in [low, high], where `low` is at most 0. `what` names one: "the label".
  void require_range(const Tensor& values, const Expr& low, const Expr& high, const std::string& what);
  /// None of the integers may be zero.
  void require_divisor(const Tensor& divisor);
  /// A dimension in [min, max] that each run reads from `value`, an int64 expression over tensors.
  Expr size(const Expr& value, int64_t min, int64_t max);
  /// An int64 scalar that each run draws anew, unless the options have a seed.
  Tensor random_seed();

  /// For Kiln's own use: the model as it is now. The type is not installed.
  std::shared_ptr<const Source> source() const;

 private:
  class State;
  State& edit();

  std::shared_ptr<State> state_;
};

}  // namespace kiln
