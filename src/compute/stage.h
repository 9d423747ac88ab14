#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/traverse.h"

namespace kiln {

struct Control;

/// One compute definition. It is a map (`values`), a reduction (`values` and `reducer`), or, where
/// order matters as in a scan, a `procedure`.
struct Stage {
  std::vector<Buffer> outputs;
  /// One for each dimension of the outputs; for a procedure, the points that are independent.
  std::vector<Axis> axes;
  std::vector<Axis> reduce_axes;
  std::vector<Expr> values;
  ReducerPtr reducer;
  Stmt procedure;
  /// The nodes of the user's model that this came from.
  std::vector<std::string> origins;
  /// Set where the host runs the stage: see graph/control.h. Its procedure then only names what it reads.
  std::shared_ptr<const Control> control;

  const Buffer& output() const { return outputs.front(); }
  std::vector<Axis> all_axes() const;
  bool is_map() const { return reducer == nullptr && procedure.empty(); }

  /// Whether any symbolic dimension appears in it.
  bool is_symbolic() const;

  /// The buffers that it reads, in order of first use.
  std::vector<Buffer> inputs() const;

  /// Every load of an input.
  std::vector<Expr> loads() const;

  /// A map's value at `indices`.
  Expr value_at(const Indices& indices) const;

  /// Applies a bottom-up rule to all that it computes.
  void rewrite_exprs(ExprRewrite rule);
};

/// The stages behind `results` in an order that can run, up to tensors that have no definition or are
/// among `inputs`. Their buffers no longer carry definitions.
std::vector<Stage> collect_stages(const std::vector<Tensor>& results, const std::vector<Tensor>& inputs = {});

/// The stage's outputs, as tensors that carry it as their definition.
std::vector<Tensor> define(Stage stage);

/// The same tensor, as a placeholder.
Buffer without_definition(const Tensor& tensor);

/// Tensors that a serial statement fills: scans, scatters and sorts. `body` runs once for each point of
/// `independent`, in any order, and points must touch disjoint elements. `outputs` are placeholders.
std::vector<Tensor> compute_procedure(const std::vector<Tensor>& outputs, const Shape& independent,
                                      const std::function<Stmt(const Indices&)>& body);

}  // namespace kiln
