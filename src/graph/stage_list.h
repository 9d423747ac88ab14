#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace kiln {

/// Rewrites a graph stage by stage, for a pass that adds helper stages (tables) as it goes. A table that
/// several stages ask for is made once.
class StageList {
 public:
  explicit StageList(Graph& graph);

  /// Calls `edit` on a copy of each stage in turn. The tables that it asks for go just before that stage. The
  /// graph keeps its old stages until the end, and then takes the new ones, less any that are dead. Call it
  /// once.
  void rewrite_each(FunctionRef<void(Stage&)> edit);
  /// Where the stage that is being edited stands among the old ones.
  size_t position() const { return position_; }

  /// Stores `value` for each point of `axes`, and returns the load that gives it back. A `panel_width` also
  /// marks the table as laid out for its reader, so that fusion and the rules keep it in memory.
  Expr table(const std::string& name, const Expr& value, const std::vector<Axis>& axes,
             std::optional<int64_t> panel_width = std::nullopt);
  /// The same for `value` combined over `steps`.
  Expr reduce(const std::string& name, Op op, const Expr& value, const std::vector<Axis>& axes,
              const std::vector<Axis>& steps);
  /// If `value` is arithmetic on constants, returns a load of a table that folding will fill, and otherwise
  /// `value` itself.
  Expr folded(const std::string& name, const Expr& value, const std::vector<Axis>& axes);

  bool is_constant(const Expr& value) const;
  const BufferSet& foldable() const { return foldable_; }
  /// The map that writes what a load reads, or null. It lasts until the next stage is added.
  const Stage* map_behind(const Expr& load) const;

 private:
  void add(Stage stage);
  Expr find_or_add(const std::string& name, Stage stage, std::optional<int64_t> panel_width = std::nullopt);

  Graph& graph_;
  BufferSet foldable_;
  size_t position_ = 0;
  std::vector<Stage> stages_;
  BufferMap<size_t> writers_;
  /// Tables are looked up by their values over these variables.
  std::vector<Expr> key_vars_;
  ExprMap<std::vector<size_t>> tables_;
};

}  // namespace kiln
