// Rewrites kernels for OpenCL devices that have no 64-bit integers, as in some embedded profiles.
#pragma once

#include "plan/plan.h"

namespace kiln::opencl {

/// Keeps tables of small int64 constants, such as Resize's or a Gather's indices, as int32.
void narrow_constants(Plan& plan);

/// A lowered kernel that does in 32 bits all that it did in 64, with the same results. Its dims are still of
/// the index type, but their values fit in 32 bits. Throws where a value's range does not prove that safe.
///
///     x[int64(i) * 3 + min(max(int64(v), 0), 9)]    becomes    x[i * 3 + min(max(int32(v), 0), 9)]
Function without_int64(const Function& kernel);

}  // namespace kiln::opencl
