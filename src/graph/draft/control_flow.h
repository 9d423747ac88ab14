#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/draft/draft.h"

namespace kiln {

// Branches and loops over tensors, written out as the steps of a control stage. Each body is written in a
// draft of its own.

/// The elements of a short tensor of integers, if they are known when compiling.
std::optional<std::vector<Expr>> known_sizes(GraphDraft& draft, const Tensor& tensor);
/// A tensor like `model` that has such elements.
Tensor tensor_of(const Tensor& model, const std::vector<Expr>& sizes);

/// Two graphs, of which a condition on dimensions picks one.
class Fork {
 public:
  Fork(GraphDraft& draft, Expr condition, std::string origin);

  GraphDraft& side(bool taken_if) { return taken_if ? if_true_ : if_false_; }

  /// One result from a tensor of each side, which have one type and rank. It can be read after `finish`.
  Tensor join(const Tensor& if_true, const Tensor& if_false);
  /// The same for an extent, and for a condition.
  Expr join_extents(const Expr& if_true, const Expr& if_false);
  Expr join_conditions(const Expr& if_true, const Expr& if_false);
  void finish() &&;

 private:
  Expr read_afterwards(const Expr& if_true, const Expr& if_false, int64_t most);

  GraphDraft& draft_;
  Expr condition_;
  std::string origin_;
  GraphDraft if_true_;
  GraphDraft if_false_;
  std::vector<Buffer> results_;
  std::vector<SizeRead> reads_;
};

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
