#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/draft/draft.h"

namespace kiln {

// Branches and loops over tensors, written out as the steps of a control stage. Each body is given the
// draft of its own graph.

using BranchBody = std::function<std::vector<Tensor>(GraphDraft&)>;

/// The results of whichever body `condition`, an expression over dimensions, picks. There are none if the
/// two bodies differ in a rank, which no tensor can.
std::optional<std::vector<Tensor>> add_branch(GraphDraft& draft, const Expr& condition,
                                              const BranchBody& then, const BranchBody& otherwise,
                                              const std::string& origin);

/// What one trip of a loop leaves.
struct Iteration {
  /// For the next trip. An extent may change from trip to trip, but not a rank.
  std::vector<Tensor> carried;
  /// Each becomes a row of a result, so its shape must be the same in every trip.
  std::vector<Tensor> rows;
  /// A boolean tensor expression. If it is false, this trip is the last.
  Expr goes_on = true;
};

/// It is called again whenever a carried extent turns out to change. `step` is a dimension.
using LoopBody = std::function<Iteration(GraphDraft&, const Expr& step, const std::vector<Tensor>& carried)>;

/// More trips than any loop makes.
inline constexpr int64_t kEndless = int64_t{1} << 40;

/// Runs the body at most `trips` times, which is a size. Returns the last carried tensors, and then the rows,
/// stacked along a new first axis.
std::vector<Tensor> add_loop(GraphDraft& draft, const Expr& trips, const std::vector<Tensor>& initial,
                             const LoopBody& body, const std::string& origin);

}  // namespace kiln
