#pragma once

#include "targets/gpu/rules/product.h"

namespace kiln::gpu {

/// Tiles are laid out for warps of 32 threads on every target, whatever its own `warp_size`.
inline constexpr int64_t kWarp = 32;

/// How a group shares out a tile of the result. Its threads are a warp along x, and warps along y.
struct GroupTile {
  TileShape shape;
  /// Of each thread, or with tensor cores of each warp.
  int64_t own_rows = 1;
  int64_t own_columns = 1;
  bool uses_tensor_cores = false;
  /// How many warps have the same sums, each for its own part of the steps.
  int64_t layers = 1;
  /// How many steps' operands it holds. All but the first are on their way.
  int64_t stages = 1;

  int64_t warps() const;
  // Of shared memory: for the operands, and for the sums of tensor cores on their way out.
  int64_t operand_bytes(const Contraction& product) const;
  int64_t sum_bytes() const;
};

/// Whether quantised weights can be copied to shared memory still encoded, so that each lane of a tensor core
/// decodes only the fragments that it needs. Other weights are decoded on their way there.
bool decodes_in_registers(const Contraction& product);

/// The first of the target's instructions with which so many threads can multiply these operands; or null.
const DotInstruction* find_dot(const Contraction& product, int64_t threads, const TargetInfo& target);

/// The cheapest that fits the target, unless tuning has found a better one.
std::optional<GroupTile> choose_group_tile(Schedule& s, bool uses_tensor_cores, const Contraction& product,
                                           const TargetInfo& target);

}  // namespace kiln::gpu
