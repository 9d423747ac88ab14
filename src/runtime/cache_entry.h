#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "runtime/disk_cache.h"

namespace kiln::runtime {

/// A piece of compiled code in the cache, behind a checksum.
class CacheEntry {
 public:
  /// `key` is all that the code depends on.
  CacheEntry(const DiskCache& cache, std::initializer_list<std::string_view> key);

  /// Nothing if it is missing or damaged.
  std::optional<std::string> load() const;
  /// The cache may then be beyond its limits, until it is trimmed.
  void store(std::string_view code) const;

 private:
  std::string checksum(std::string_view code) const;

  const DiskCache& cache_;
  std::string key_;
};

}  // namespace kiln::runtime
