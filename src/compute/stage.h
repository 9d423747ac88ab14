#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/traverse.h"

namespace kiln {

struct Control;

/// One step of a tensor program, which writes its outputs whole.
struct Stage {
  /// Each element is `value`, at the stage's axes.
  struct Map {
    Expr value;
  };
  /// Each element combines `values` over further axes. There is a value for each output.
  struct Reduction {
    std::vector<Axis> axes;
    std::vector<Expr> values;
    ReducerPtr reducer;
  };
  /// For where order matters, as in a scan. The statement runs once for each point of the stage's axes.
  struct Procedure {
    Stmt statement;
  };
  /// Control flow, which the host runs: see graph/control.h.
  struct Host {
    std::shared_ptr<const Control> control;
    std::vector<Buffer> reads;
  };

  std::vector<Buffer> outputs;
  /// One for each dimension of the outputs; for a procedure, the points that are independent.
  std::vector<Axis> axes;
  std::variant<Map, Reduction, Procedure, Host> body;
  /// The nodes of the user's model that this came from.
  std::vector<std::string> origins;

  bool is_map() const { return std::holds_alternative<Map>(body); }
  bool is_reduction() const { return std::holds_alternative<Reduction>(body); }
  bool is_host() const { return std::holds_alternative<Host>(body); }
  /// Whether a formula gives each element, as in a map or a reduction.
  bool is_definition() const { return is_map() || is_reduction(); }

  const Buffer& output() const { return outputs.front(); }
  /// Of a reduction.
  Reduction& reduction() { return std::get<Reduction>(body); }
  const Reduction& reduction() const { return std::get<Reduction>(body); }
  /// A map's value, or a reduction's first.
  Expr& value();
  const Expr& value() const;
  /// Those of a definition, and otherwise none.
  std::vector<Expr> values() const;
  /// Those of a reduction, and otherwise none.
  const std::vector<Axis>& reduce_axes() const;
  std::vector<Axis> all_axes() const;

  /// Whether any symbolic dimension appears in it.
  bool is_symbolic() const;
  /// The buffers that it reads, in order of first use.
  std::vector<Buffer> inputs() const;
  /// Every load of an input. The host has none.
  std::vector<Expr> loads() const;
  /// A map's value at `indices`.
  Expr value_at(const Indices& indices) const;

  /// Visits each whole expression that it computes.
  void for_each_expr(FunctionRef<void(const Expr&)> visit) const;
  /// Replaces each whole expression that it computes.
  void map_exprs(ExprRewrite replacement);
  /// Applies a bottom-up rule to those.
  void rewrite_exprs(ExprRewrite rule);
  /// Replaces each buffer that it reads or writes with one of the same type and rank.
  void map_buffers(FunctionRef<Buffer(const Buffer&)> replacement);
  void for_each_axis(FunctionRef<void(Axis&)> edit);
  /// Simplifies a definition's values, in the knowledge that its axes keep to their extents.
  void simplify();
};

/// A map over fresh copies of `axes` that tabulates `value`. Reading its output at the axes gives the value
/// back.
Stage tabulate(const std::string& name, const Expr& value, const std::vector<Axis>& axes);

/// Those of `axes` that `expr` uses.
std::vector<Axis> axes_used(const Expr& expr, const std::vector<Axis>& axes);

/// Whether the axis has more than one point, or may have.
inline bool is_real(const Axis& axis) { return !is_int(axis.extent, 1); }

/// The stages behind `results` in an order that can run, up to tensors that have no definition or are
/// among `inputs`. Their buffers no longer carry definitions.
std::vector<Stage> collect_stages(const std::vector<Tensor>& results, const BufferSet& inputs = {});

/// The stage's outputs, as tensors that carry it as their definition.
std::vector<Tensor> define(Stage stage);

/// The same tensor, as a placeholder.
Buffer without_definition(const Tensor& tensor);

/// Tensors that a serial statement fills: scans, scatters and sorts. `body` runs once for each point of
/// `independent`, in any order, and points must touch disjoint elements. `outputs` are placeholders.
std::vector<Tensor> compute_procedure(const std::vector<Tensor>& outputs, const Shape& independent,
                                      const std::function<Stmt(const Indices&)>& body);

}  // namespace kiln
