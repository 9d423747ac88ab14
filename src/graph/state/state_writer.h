#pragma once

#include <map>

#include "graph/state/fates.h"

namespace kiln {

/// Makes one graph write states to the memory that a stream holds. Positions are those of the stages as they
/// were at first.
class StateWriter {
 public:
  explicit StateWriter(Graph& graph) : graph_(graph) {}

  /// The graph no longer has the output.
  void drop(const Buffer& output);
  /// The output goes to the state instead.
  void replace(const State& state, const Buffer& output);
  /// Only the rows that change are computed, and the map's readers read the cache.
  void rewrite(const State& cache, const fate::Rewritten& fate);

  /// Puts the new stages in their places, and makes all read the caches as they are stored.
  void finish(const std::vector<State>& states) &&;

 private:
  struct Rows {
    Expr first;
    Expr count;
  };

  Rows find_changed_rows(const fate::Rewritten& fate);
  void write(const Storage& place, const Expr& value, const std::vector<Axis>& axes, size_t position,
             const std::vector<Buffer>& gives = {});

  Graph& graph_;
  /// What goes before the stage at each position.
  std::map<size_t, std::vector<Stage>> added_;
  std::vector<StateUpdate> updates_;
  /// Layers that change the same rows find them once. The key is the condition, and its axes' extents.
  std::vector<std::pair<std::vector<Expr>, Rows>> known_rows_;
  std::vector<Expr> key_vars_;
};

/// The items in the order of a state's axes in memory.
template <typename Item>
std::vector<Item> rows_first(std::vector<Item> items, std::optional<size_t> axis) {
  const auto rows = items.begin() + static_cast<ptrdiff_t>(axis.value_or(0));
  if (axis) std::rotate(items.begin(), rows, rows + 1);
  return items;
}

}  // namespace kiln
