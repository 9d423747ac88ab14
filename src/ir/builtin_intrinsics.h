#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// The IR text of a built-in intrinsic: its description, and then its implementation.
std::optional<std::string> builtin_intrinsic(std::string_view name);

/// How messages list them.
inline constexpr std::string_view kBuiltinIntrinsics =
    "dot_64_f32, dot_4_u8, dot_4_s8, mma_MxN_kn, mma_MxN_nk (M and N are 16, 32 or 64; the manual has "
    "their variants)";

/// A warp's product of a tile of M rows and one of N columns, both 32 bytes deep.
struct WarpProduct {
  /// "mma", "mma_bf16", "mma_u8" or "mma_s8".
  std::string_view instruction;
  int64_t rows = 16;
  int64_t columns = 16;
  /// Otherwise the right tile lies transposed, as one of bytes must.
  bool is_row_major = false;
  /// Otherwise a tile is read from shared memory.
  bool has_left_in_registers = false;
  bool has_right_in_registers = false;
  /// Whether the warp is 4 threads along x and 8 along y, so that those along x hold one row of sums.
  bool is_in_quads = false;
  /// Tensor cores cut each addition short, so for a long sum they start from zero, and ordinary steps add up
  /// their results.
  bool is_long = false;

  std::string name() const;
};

}  // namespace kiln
