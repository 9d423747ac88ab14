#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/disk_cache.h"

namespace kiln::runtime::opencl {

/// The place of one built program in the cache on disk.
class CacheEntry {
 public:
  /// `key` is all that the binary depends on.
  explicit CacheEntry(std::initializer_list<std::string_view> key);

  bool is_enabled() const { return cache_.has_value(); }

  /// Nothing if the entry is missing or damaged.
  std::optional<std::string> load() const;

  void store(std::string_view binary) const;

 private:
  std::string checksum(std::string_view binary) const;

  const std::optional<DiskCache> cache_ = DiskCache::open(DiskCache::Shelf::OpenCl);
  std::string key_;
};

}  // namespace kiln::runtime::opencl
