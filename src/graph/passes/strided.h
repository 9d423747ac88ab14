#pragma once

#include <optional>

#include "graph/graph.h"

namespace kiln {

/// Computes a stage at memory speed, if it is a strided copy, or in float32 a product of strided reads
/// or a sum of such products, perhaps padded with zeros.
std::optional<Array> evaluate_strided(const Stage& stage, const BufferMap<Array>& constants);

}  // namespace kiln
