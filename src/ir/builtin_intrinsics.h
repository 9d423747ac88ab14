#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// The IR text of a built-in intrinsic: its description, and then its implementation.
std::optional<std::string> builtin_intrinsic(std::string_view name);

/// How messages list them.
inline constexpr std::string_view kBuiltinIntrinsics =
    "dot_64_f32, mma_MxN_kn, mma_MxN_nk (M and N are 16, 32 or 64; either may end in _long)";

/// A warp's product of an M x 16 tile and a 16 x N one, which lies transposed unless `is_row_major`. Tensor
/// cores cut each addition short, so for a long sum they start from zero, and ordinary steps add up their
/// results.
std::string warp_intrinsic_name(std::string_view instruction, int64_t rows, int64_t columns,
                                bool is_row_major, bool is_long);

}  // namespace kiln
