#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace kiln {

/// Builds a graph from tensor expressions, one operator at a time.
///
/// Small tensors that follow from constants and shapes alone are evaluated as they are added, from
/// their own definitions, so chains such as Shape, Gather, Concat leave nothing behind.
class GraphBuilder {
 public:
  Tensor input(const std::string& name, Shape shape, DType dtype);

  /// The data may be a view of a mapped file, at any alignment.
  Tensor constant(const std::string& name, Array data);

  /// Adds the stages behind `results`, which must lead back to this builder's tensors, and returns
  /// placeholders that stand for them. `origin` names the node in the user's model.
  std::vector<Tensor> add(const std::vector<Tensor>& results, const std::string& origin);

  /// The elements in row-major order, if they are known at compile time: constants, or expressions
  /// over symbolic dimensions.
  std::optional<std::vector<Expr>> elements(const Tensor& tensor);

  /// Fails now if the condition is false, and adds a check before each run unless it is proved.
  void require(const Expr& condition, const std::string& message);

  void output(const std::string& name, const Tensor& tensor);

  Graph finish() &&;

 private:
  void add_stage(Stage stage);
  std::optional<std::vector<Expr>> evaluate(const Stage& stage);
  const std::vector<Expr>* find_elements(const Buffer& buffer, int64_t most);
  Expr read_known(const Expr& node);

  Graph graph_;
  BufferSet added_;
  BufferMap<std::vector<Expr>> known_;
};

}  // namespace kiln
