#pragma once

#include <variant>

#include "graph/state/extents.h"

namespace kiln {

/// What one graph does to a state.
namespace fate {

/// Its next value is the one that it has. A branch may say so with an empty tensor, as Optimum's do.
struct Stays {};

/// Its next value is `result`, which the branches of a host stage compute.
struct Branches {
  size_t stage;
  Buffer result;
};

/// Its next value is a map that keeps some of its rows, and puts others among or after them.
struct Rewritten {
  size_t stage;
  size_t axis;
  /// Over the map's axes: where it has the old element.
  Expr keeps;
  /// Whether it keeps every old row, and so only adds rows after them.
  bool appends;
};

/// Its next value is anything else, and is written whole.
struct Replaced {};

}  // namespace fate

using Fate = std::variant<fate::Stays, fate::Branches, fate::Rewritten, fate::Replaced>;

/// Finds fates in a graph whose maps have their views inlined. It must not change meanwhile.
class FateFinder {
 public:
  FateFinder(const Graph& graph, const StateExtents& extents, bool is_branch);

  /// `output` is the one of the graph's outputs that gives the next value of `state`.
  Fate find(const Buffer& state, const Buffer& output) const;

  /// Whether the state can meet that fate in its own memory, with its axes in another order.
  bool allows_in_place(const Buffer& state, const Fate& fate) const;

 private:
  std::optional<fate::Rewritten> match_rewritten(const Buffer& state, size_t position) const;

  const Graph& graph_;
  const StateExtents& extents_;
  const bool is_branch_;
  BufferMap<std::vector<size_t>> readers_;
  BufferMap<size_t> writers_;
};

}  // namespace kiln
