#include "runtime/random_keys.h"

#include <atomic>
#include <random>

namespace kiln::runtime {
namespace {

std::atomic<bool> is_seeded = false;
std::atomic<uint64_t> next_key = 0;

}  // namespace

int64_t draw_key() {
  // Kernels hash the key, so a count will do.
  if (is_seeded) return static_cast<int64_t>(next_key++);
  std::random_device system;
  return std::uniform_int_distribution<int64_t>()(system);
}

void seed_keys(uint64_t seed) {
  next_key = std::mt19937_64(seed)();
  is_seeded = true;
}

}  // namespace kiln::runtime
