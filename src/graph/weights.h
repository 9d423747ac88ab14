#pragma once

#include <optional>

#include "graph/graph.h"

namespace kiln {

/// A sum of products of which exactly one factor is known at compile time.
struct WeightedSum {
  Expr data;
  /// The factor, which has one load.
  Expr weight;
};

std::optional<WeightedSum> match_weighted_sum(const Stage& stage, const BufferSet& foldable);

/// A map over fresh copies of `axes` that tabulates `value`. Reading its output at the axes gives the value
/// back.
Stage tabulate(const std::string& name, const Expr& value, const std::vector<Axis>& axes);

/// Those of `axes` that `expr` uses.
std::vector<Axis> axes_used(const Expr& expr, const std::vector<Axis>& axes);

}  // namespace kiln
