#pragma once

#include <optional>

#include "graph/stage_list.h"

namespace kiln {

/// A quantised value, taken apart: `inside ? (code - zero) * scale : 0`, where the code is an integer of at
/// most 8 bits, `zero` is its zero point, and `inside` is false in padding.
struct Levels {
  /// A load, or a field of one.
  Expr code;
  /// The narrowest type that holds the code.
  DType type;
  /// An int32 if it is as small as a code, and otherwise as the model has it.
  Expr zero;
  /// A float32.
  Expr scale;
  Expr inside = true;
  /// Whether the model rounds more than that formula does: to float16, or between two scales.
  bool rounds_again = false;

  /// The largest `|code - zero|`, if the zero point is a small integer.
  std::optional<int64_t> reach() const;

  /// The same value, with `shift` added to its codes and its zero point. The codes must then fit `new_type`.
  Levels shifted(int64_t shift, DType new_type) const;

  /// The same value, with its codes and its zero point moved into the range of `wanted` if they are outside.
  Levels within(DType wanted) const;
};

/// Recognises a dequantised value, looking through the maps behind it.
std::optional<Levels> match_levels(const Expr& value, const StageList& stages);

/// Whether every value of one integer type is a value of the other.
bool fits_in(DType narrow, DType wide);

}  // namespace kiln
