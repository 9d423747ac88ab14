#pragma once

#include <string>
#include <vector>

#include <optional>
#include "graph/graph.h"

namespace kiln {

/// The stages of a graph as a pass writes them anew. A table that several products ask for is made once.
class StageList {
 public:
  explicit StageList(const Graph& graph);

  /// The tables that follow serve this stage of the old graph.
  void begin(const Stage& original) { origins_ = original.origins; }
  void add(Stage stage);
  std::vector<Stage> finish() && { return std::move(stages_); }

  /// Stores `value` for each point of `axes`, and returns the load that gives it back.
  Expr table(const std::string& name, const Expr& value, const std::vector<Axis>& axes,
             std::optional<int64_t> panel_width = std::nullopt);
  /// The same for `value` combined over `steps`.
  Expr reduce(const std::string& name, Op op, const Expr& value, const std::vector<Axis>& axes,
              const std::vector<Axis>& steps);
  /// `value` itself, unless it is work on constants, which is then done when compiling.
  Expr folded(const std::string& name, const Expr& value, const std::vector<Axis>& axes);

  bool is_constant(const Expr& value) const;
  const BufferSet& foldable() const { return foldable_; }
  /// The map that writes what a load reads, or null. It lasts until the next stage is added.
  const Stage* map_behind(const Expr& load) const;

 private:
  Expr find_or_add(const std::string& name, Stage stage, std::optional<int64_t> panel_width = std::nullopt);

  bool folds_;
  BufferSet foldable_;
  std::vector<std::string> origins_;
  std::vector<Stage> stages_;
  BufferMap<size_t> writers_;
  /// Tables are looked up by their values over these variables.
  std::vector<Expr> key_vars_;
  ExprMap<std::vector<size_t>> tables_;
};

}  // namespace kiln
