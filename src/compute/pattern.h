#pragma once

#include <optional>

#include "compute/contraction.h"
#include "kiln/schedule.h"

namespace kiln {

// What graph passes and schedule rules know of a stage: its structure, never its name.

Pattern pattern_of(const Stage& stage);

/// The axis along which the output is contiguous: its last that is not of extent 1.
std::optional<size_t> contiguous_axis(const Stage& stage);

/// A map that only moves elements: a reshape, transpose, slice or broadcast.
bool is_view(const Stage& stage);

/// A map that reads one tensor inside a region that its indices decide, and is a constant outside.
bool is_padding(const Stage& stage);

/// Whether the stage is a map that reads `buffer` only as a fallback, as Winograd's output transform reads
/// the direct convolution.
bool falls_back_on(const Stage& stage, const Buffer& buffer);

/// A map that has a formula of its own for each stretch of one axis, as a Concat does.
struct Concatenation {
  struct Part {
    Expr start;
    Expr extent;
    Expr value;
  };
  size_t axis;
  std::vector<Part> parts;
};
std::optional<Concatenation> match_concatenation(const Stage& stage);

/// Whether the value is a float16 in another type. What stores it can then keep the cast's operand instead.
bool is_cast_of_half(const Expr& value);

/// The arithmetic in an expression, roughly in multiplications. Index arithmetic is free.
int64_t cost_of(const Expr& value);

/// Whether the load reads each element for at most one point of the stage.
bool reads_once(const Stage& stage, const Expr& load);

}  // namespace kiln
