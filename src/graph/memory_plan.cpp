#include "graph/memory_plan.h"

#include <numeric>
#include <optional>

#include "support/containers.h"

namespace kiln {
namespace {

/// For each tensor, the others that are alive at some time when it is.
std::vector<std::vector<size_t>> find_rivals(const std::vector<Lifetime>& tensors) {
  std::vector<std::vector<size_t>> rivals(tensors.size());
  std::vector<size_t> alive;
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::erase_if(alive, [&](size_t other) { return tensors[other].last < tensors[i].first; });
    rivals[i] = alive;
    for (const size_t other : alive) rivals[other].push_back(i);
    alive.push_back(i);
  }
  return rivals;
}

}  // namespace

// Largest first, each in the lowest gap that its rivals leave.
std::vector<Placement> plan_arena(const std::vector<Lifetime>& tensors) {
  const std::vector<std::vector<size_t>> rivals = find_rivals(tensors);
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-tensors[i].bytes, i); });

  std::vector<std::optional<int64_t>> offsets(tensors.size());
  const auto height = [&](size_t i) { return std::pair(offsets[i].value(), i); };
  for (const size_t tensor : order) {
    std::vector<size_t> placed =
        filter(rivals[tensor], [&](size_t rival) { return offsets[rival].has_value(); });
    std::ranges::sort(placed, {}, height);
    int64_t offset = 0;
    for (const size_t rival : placed) {
      if (offset + tensors[tensor].bytes <= height(rival).first) break;
      offset = std::max(offset, height(rival).first + tensors[rival].bytes);
    }
    offsets[tensor] = offset;
  }
  std::ranges::sort(order, {}, height);
  return map(order, [&](size_t tensor) {
    return Placement{tensor,
                     filter(rivals[tensor], [&](size_t rival) { return height(rival) < height(tensor); })};
  });
}

}  // namespace kiln
