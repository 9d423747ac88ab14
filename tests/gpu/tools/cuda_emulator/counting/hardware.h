// What one request costs, by the rules of NVIDIA's GPUs.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "../abi.h"

namespace emu {

inline constexpr int kSectorBytes = 32;
/// A wider vector takes several instructions.
inline constexpr int kWidestAccess = 16;

/// One instruction of one warp.
struct WarpAccess {
  /// A bit for each lane that takes part.
  uint32_t lanes = 0;
  /// For each lane. It is a power of two, and the addresses are multiples of it.
  int bytes = 0;
  std::array<uint64_t, kWarpSize> addresses = {};
};

/// The wavefronts that it takes in shared memory, beyond those that an access of its width always does.
int bank_conflicts(const WarpAccess& access);

struct Sector {
  uint64_t number = 0;
  /// A bit for each byte.
  uint32_t used = 0;
};

/// Those that it touches in global memory, each once.
std::vector<Sector> sectors_of(const WarpAccess& access);

/// Leaves each sector once, with every byte that any mention of it used.
void unite(std::vector<Sector>& sectors);

}  // namespace emu
