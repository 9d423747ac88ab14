#include "runtime/cuda/graph_cache.h"

#include <algorithm>

namespace kiln::runtime::cuda {

Graph* GraphCache::find(CUctx_st* context, std::span<const int64_t> key, std::span<const KernelCall> calls) {
  constexpr size_t kMostEntries = 32;
  const auto entry =
      std::ranges::find_if(entries_, [&](const Entry& known) { return std::ranges::equal(known.key, key); });
  if (entry == entries_.end()) {
    entries_.push_front({.key = {key.begin(), key.end()}});
    if (entries_.size() > kMostEntries) entries_.pop_back();
    return nullptr;
  }
  entries_.splice(entries_.begin(), entries_, entry);
  return entry->graph ? &*entry->graph : &entry->graph.emplace(context, calls);
}

}  // namespace kiln::runtime::cuda
