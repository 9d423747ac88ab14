#include "cache/kernel_cache.h"

#include "runtime/cache_entry.h"

namespace kiln {

KernelCache::KernelCache(runtime::DiskCache shelf, std::string tools)
    : shelf_(std::move(shelf)), tools_(std::move(tools)), can_store_(shelf_.can_store()) {}

std::string KernelCache::recall_or(std::string_view source, FunctionRef<std::string()> compile) const {
  const runtime::CacheEntry entry(shelf_, {tools_, source});
  if (auto code = entry.load()) return *std::move(code);
  std::string code = compile();
  if (can_store_) entry.store(code);
  return code;
}

}  // namespace kiln
