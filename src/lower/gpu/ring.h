#pragma once

#include <optional>

#include "arith/linear.h"
#include "support/integer.h"

namespace kiln {

/// The `k` of a ring index `k % slots`. In a short loop the simplifier has already dropped the remainder.
inline Linear ring_counter(const Expr& index, const Expr& slots) {
  return Linear::of(index->op == Op::FloorMod && equal(index->operands[1], slots) ? index->operands[0]
                                                                                  : index);
}

/// Of two indices into a ring of `slots`, such as (k + d) % slots and k % slots: the d below `slots`, which
/// is how many iterations later the second names the slot that the first names now.
inline std::optional<int64_t> slots_ahead(const Expr& first, const Expr& second, const Expr& slots) {
  if (!is_index(first) || !is_index(second) || slots.as_int() < 1) return std::nullopt;
  const Linear distance = ring_counter(first, slots) - ring_counter(second, slots);
  if (!distance.is_constant()) return std::nullopt;
  return floor_mod(distance.constant(), slots.as_int().value());
}

}  // namespace kiln
