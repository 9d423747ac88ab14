#include "host/memory_plan.h"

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

// Each takes the free image that must grow least, unless a new one is smaller than that growth.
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
