#include "host/memory_plan.h"

#include <numeric>
#include <optional>

#include "support/containers.h"

namespace kiln {
namespace {

/// For each tensor, the others that are alive at some time when it is.
std::vector<std::vector<size_t>> find_conflicts(const std::vector<Lifetime>& tensors) {
  std::vector<std::vector<size_t>> conflicts(tensors.size());
  std::vector<size_t> alive;
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::erase_if(alive, [&](size_t other) { return tensors[other].last < tensors[i].first; });
    conflicts[i] = alive;
    for (const size_t other : alive) conflicts[other].push_back(i);
    alive.push_back(i);
  }
  return conflicts;
}

}  // namespace

// This is greedy by size: the largest tensor is placed first, and each takes the lowest gap that is left by
// the tensors that it conflicts with.
std::vector<Placement> plan_arena(const std::vector<Lifetime>& tensors) {
  const std::vector<std::vector<size_t>> conflicts = find_conflicts(tensors);
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-tensors[i].bytes, i); });

  std::vector<std::optional<int64_t>> offsets(tensors.size());
  const auto position = [&](size_t i) { return std::pair(offsets[i].value(), i); };
  for (const size_t tensor : order) {
    std::vector<size_t> placed =
        filter(conflicts[tensor], [&](size_t other) { return offsets[other].has_value(); });
    std::ranges::sort(placed, {}, position);
    int64_t offset = 0;
    for (const size_t other : placed) {
      if (offset + tensors[tensor].bytes <= position(other).first) break;
      offset = std::max(offset, position(other).first + tensors[other].bytes);
    }
    offsets[tensor] = offset;
  }
  std::ranges::sort(order, {}, position);
  return map(order, [&](size_t tensor) {
    return Placement{
        tensor, filter(conflicts[tensor], [&](size_t other) { return position(other) < position(tensor); })};
  });
}

// Each tensor takes the free image of its type that must grow least to hold it, or a new image if that is
// smaller than the growth. Of two that grow equally, the smaller wins.
std::vector<size_t> plan_images(const std::vector<ImageUse>& tensors) {
  std::vector<ImageUse> pool;
  return map(tensors, [&](const ImageUse& tensor) {
    const auto grown = [&](const ImageUse& image) {
      return ImageUse{image.first, tensor.last, image.dtype, std::max(image.height, tensor.height),
                      std::max(image.width, tensor.width)};
    };
    const auto area = [](const ImageUse& image) { return image.height * image.width; };
    size_t best = pool.size();
    std::pair<int64_t, int64_t> least = {area(tensor), 0};
    for (size_t i = 0; i < pool.size(); ++i) {
      const std::pair cost = {area(grown(pool[i])) - area(pool[i]), area(pool[i])};
      if (pool[i].last >= tensor.first || pool[i].dtype != tensor.dtype || cost >= least) continue;
      best = i;
      least = cost;
    }
    if (best == pool.size()) pool.push_back(tensor);
    pool[best] = grown(pool[best]);
    return best;
  });
}

}  // namespace kiln
