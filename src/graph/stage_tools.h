// Small helpers that several graph passes share.
#pragma once

#include <vector>

#include "compute/stage.h"
#include "support/containers.h"

namespace kiln {

/// A fresh axis for each dimension of the tensor.
inline std::vector<Axis> axes_over(const Buffer& tensor) {
  return map(tensor.shape(), [](const Expr& extent) { return Axis{make_var("i"), extent}; });
}

/// Whether it is an integer type of at most 8 bits, as a quantised tensor has.
inline bool is_byte_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) == 1; }

/// Whether a load takes an index from memory, as `table[token[i]]` does.
inline bool is_indirect(const Expr& load) { return loads_of(load).size() > 1; }

/// Map stages, by the tensors that they write.
using MapsByOutput = BufferMap<const Stage*>;

/// If `node` loads the result of one of the maps, returns that map's value there, and otherwise `node`. With
/// the map `a[i] = x[i] * 2`, the load `a[j + 1]` becomes `x[j + 1] * 2`.
inline Expr inline_load(const Expr& node, const MapsByOutput& maps) {
  const auto found = node->op == Op::Load ? maps.find(node->buffer()) : maps.end();
  return found == maps.end() ? node : found->second->value_at(node->operands);
}

}  // namespace kiln
