#pragma once

#include <memory>
#include <string>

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
/// A call that fails changes nothing. Copies are independent.
class GraphBuilder {
 public:
  GraphBuilder();

  /// A run is given it by `name`. Each symbolic dimension of the model must be a whole extent of some input.
  Tensor input(const std::string& name, const Shape& shape, DType dtype = DType::F32);
  /// The data is shared, and must not change until the model has been compiled.
  Tensor constant(const std::string& name, const Array& data);
  /// Gives a name to the work behind `result` that has none yet. Profiles and errors show it, as they do an
  /// ONNX node's. Other work is named after its tensor. Returns `result`.
  Tensor node(const std::string& name, const Tensor& result);
  /// `result` must lead back to this builder's inputs and constants.
  void output(const std::string& name, const Tensor& result);

  /// For Kiln's own use: the model as it is now. The type is not installed.
  std::shared_ptr<const Source> source() const;

 private:
  class State;
  State& edit();

  std::shared_ptr<State> state_;
};

}  // namespace kiln
