#pragma once

#include <optional>

#include "compute/stage.h"
#include "kiln/schedule.h"

namespace kiln {

// What graph passes and schedule rules know of a stage: its structure, never its name.

Pattern pattern_of(const Stage& stage);

/// The two loads of a sum of products. Each factor may do arithmetic on its load, such as a cast.
struct Factors {
  Expr first;
  Expr second;
};
std::optional<Factors> factors_of(const Stage& stage);

/// Whether `load` varies along a spatial axis along which `other` does not.
bool has_own_axis(const Stage& stage, const Expr& load, const Expr& other);

/// Whether an index of the load adds a reduction axis to a spatial one.
bool slides(const Stage& stage, const Expr& load);

/// The axis along which the output is contiguous: its last that is not of extent 1.
std::optional<size_t> contiguous_axis(const Stage& stage);

/// A map that only moves elements: a reshape, transpose, slice or broadcast.
bool is_view(const Stage& stage);

/// A map that reads one tensor inside a region that its indices decide, and is a constant outside.
bool is_padding(const Stage& stage);

/// Whether a map takes an element of `buffer` only where a tensor of flags says so, and elsewhere has another
/// way to its result.
bool falls_back_on(const Stage& stage, const Buffer& buffer);

/// Whether the value is a float16 in another type. What stores it can then keep the cast's operand instead.
bool is_cast_of_half(const Expr& value);

/// The arithmetic in an expression, roughly in multiplications. Index arithmetic is free.
int64_t cost_of(const Expr& value);

/// Whether the load reads each element for at most one point of the stage.
bool reads_once(const Stage& stage, const Expr& load);

}  // namespace kiln
