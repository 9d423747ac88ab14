#pragma once

#include <optional>

#include "graph/graph.h"

namespace kiln {

/// Computes a large map, or a sum of integers, one operation at a time over a whole row. That takes a few
/// cycles for each, where the interpreter takes hundreds.
std::optional<Array> evaluate_by_rows(const Stage& stage, const BufferMap<Array>& constants);

}  // namespace kiln
