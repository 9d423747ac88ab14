#pragma once

#include "graph/stage_list.h"

namespace kiln {

/// Joins the constants that lie between a product's integer sums and their next quantisation:
///
///     (float32(sums) * scale + bias) / step      ->      fma(float32(sums), scale / step, bias / step)
///
/// That rounds differently, but the model's own sum of floats was no more exact.
class Rescaling {
 public:
  Rescaling(const Graph& graph, StageList& stages) : readers_(find_readers(graph.stages)), stages_(stages) {}

  /// Makes a map of integer sums one of those times `scale`.
  void scale(Stage& sums, const Expr& scale);

  /// Shortens a later map, if it divides such a result by a constant.
  void follow(Stage& map);

 private:
  /// `sums * scale + offset`, over `axes`.
  struct Scaled {
    std::vector<Axis> axes;
    Expr sums;
    Expr scale;
    Expr offset;
  };

  /// What the load reads, over the axes of its reader.
  std::optional<Scaled> behind(const Expr& load, const Stage& reader) const;

  BufferMap<std::vector<size_t>> readers_;
  StageList& stages_;
  BufferMap<Scaled> scaled_;
};

}  // namespace kiln
