#include "hardware.h"

#include <algorithm>

namespace emu {
namespace {

constexpr int kBanks = 32;
constexpr int kBankBytes = 4;

bool takes_part(const WarpAccess& access, int lane) { return (access.lanes >> lane & 1) != 0; }

/// A bank serves one word in a wavefront, to any number of lanes. Aligned accesses of one width share either
/// all their banks or none, so it is enough to look at the first word of each.
int wavefronts(const WarpAccess& access, int first_lane, int lanes) {
  std::array<uint64_t, kWarpSize> words = {};
  std::array<int, kBanks> load = {};
  auto end = words.begin();
  for (int lane = first_lane; lane < first_lane + lanes; ++lane) {
    const uint64_t word = access.addresses[lane] / kBankBytes;
    if (!takes_part(access, lane) || std::find(words.begin(), end, word) != end) continue;
    *end++ = word;
    ++load[word % kBanks];
  }
  return std::ranges::max(load);
}

}  // namespace

int bank_conflicts(const WarpAccess& access) {
  // A whole warp goes together for up to 4 bytes each, a half for 8, and a quarter for 16.
  const int together = kBanks * kBankBytes / std::max(access.bytes, kBankBytes);
  int conflicts = 0;
  for (int first = 0; first < kWarpSize; first += together) {
    conflicts += std::max(wavefronts(access, first, together) - 1, 0);
  }
  return conflicts;
}

std::vector<Sector> sectors_of(const WarpAccess& access) {
  std::vector<Sector> sectors;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    if (!takes_part(access, lane)) continue;
    const uint64_t address = access.addresses[lane];
    sectors.push_back({address / kSectorBytes, ((1U << access.bytes) - 1) << address % kSectorBytes});
  }
  unite(sectors);
  return sectors;
}

void unite(std::vector<Sector>& sectors) {
  std::ranges::sort(sectors, {}, &Sector::number);
  size_t kept = 0;
  for (const Sector& sector : sectors) {
    if (kept > 0 && sectors[kept - 1].number == sector.number) {
      sectors[kept - 1].used |= sector.used;
    } else {
      sectors[kept++] = sector;
    }
  }
  sectors.resize(kept);
}

}  // namespace emu
