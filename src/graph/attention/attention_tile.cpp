#include "graph/attention/attention_tile.h"

#include <algorithm>

namespace kiln {

// Groups with few rows are many, and hide each other's copies.
int64_t AttentionTile::best_stages(const TargetInfo& target) const {
  return target.has_async_copies && rows >= kRowsOfWarp ? 3 : 1;
}

int64_t AttentionTile::stages(const TargetInfo& target) const {
  constexpr int64_t kPadding = 16;
  const int64_t queries = rows * (query_bytes + kPadding);
  const int64_t weights = has_weights_in_registers ? 0 : rows * (keys * 4 + 2 * kPadding);
  // Without shuffles, two reductions take a number for each thread and row.
  const int64_t partials = target.warp_size > 1 ? 0 : 2 * std::max(kMostThreads, 8 * rows) * 4;
  const int64_t block = keys * (key_bytes + value_bytes + 2 * kPadding);
  return std::clamp<int64_t>((target.shared_bytes - queries - weights - partials) / block, 0,
                             best_stages(target));
}

}  // namespace kiln
