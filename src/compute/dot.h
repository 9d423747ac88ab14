#pragma once

#include <optional>

#include "compute/contraction.h"

namespace kiln {

/// A contraction whose operands lie in memory as a CPU's dot instruction reads them. Its last reduction axis,
/// the group, has the few steps that the instruction adds up in each lane:
///
///     sum[k, j: 4](int32(x[m, 4 * k + j]) * int32(w[k, n, j]))
///
/// Returns that axis.
std::optional<Axis> dot_group(const Contraction& product);

/// Two stages whose operands have a scale for each block of steps. The first takes each block's sum in
/// integers, and the second scales those and adds them up:
///
///     part[m, b, n] = sum[k, j](int32(x[m, b, 4 * k + j]) * int32(w[b, k, n, j]))
///     y[m, n] = sum[b](float32(part[m, b, n]) * x_scale[m, b] * w_scale[b, n])
///
/// The first has all the rows of the second as one axis. Returns the one contraction that takes the first's
/// steps for all blocks, over the axes of the second.
std::optional<Contraction> match_sum_of_blocks(const Stage& part, const Stage& sum);

/// The type in which a contraction multiplies, if the stage is one.
std::optional<DType> factor_type(const Stage& stage);

}  // namespace kiln
