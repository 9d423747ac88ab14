#pragma once

#include <map>
#include <optional>
#include <utility>

#include "graph/control.h"
#include "graph/state/pairs.h"

namespace kiln {

/// What a graph tells of the extents that only its state has, and that nobody will therefore feed.
class StateExtents {
 public:
  /// A dimension, and a dimension or a constant that it equals.
  using Tie = std::pair<Expr, Expr>;

  StateExtents(const Graph& graph, const std::vector<StatePair>& pairs);

  /// The dimensions for which the graph allows one size only, by name. Exporters leave even a head's width
  /// open.
  std::map<std::string, int64_t> fixed() const;

  /// Whether they are equal in a run that passes its checks.
  bool agree(const Expr& a, const Expr& b) const;

  /// The shape of a new stream's zeros. An extent that the graph leaves free is the least of its range.
  Shape first_shape(const Buffer& state) const;

 private:
  void add_ties(const Expr& condition);
  void add_ties(const std::vector<HostStep>& steps);
  bool is_fed(const Expr& size) const;

  std::vector<Expr> fed_dims_;
  /// Two extents that some check holds equal, in both orders.
  std::vector<Tie> ties_;
  /// How many of `ties_`, from the first, are checked in every run.
  size_t certain_ties_ = 0;
  /// The ties that hold unless one of the extents is 1 and is broadcast.
  std::vector<Tie> loose_ties_;
};

}  // namespace kiln
