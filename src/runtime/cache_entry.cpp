#include "runtime/cache_entry.h"

#include "support/bytes.h"
#include "support/digest.h"
#include "support/os/input_file.h"
#include "support/os/write_file.h"

namespace kiln::runtime {

CacheEntry::CacheEntry(const DiskCache& cache, std::initializer_list<std::string_view> key) : cache_(cache) {
  for (const std::string_view part : key) key_ += digest(bytes_of(part));
}

/// It covers the key, so that a sound entry under another's name is damage too.
std::string CacheEntry::checksum(std::string_view code) const {
  return digest(bytes_of(key_ + digest(bytes_of(code))));
}

std::optional<std::string> CacheEntry::load() const {
  const auto path = cache_.find(key_);
  if (!path) return std::nullopt;
  const std::string entry = read_if_present(*path);
  if (entry.size() <= kDigestLength) return std::nullopt;
  std::string code = entry.substr(kDigestLength);
  if (!entry.starts_with(checksum(code))) return std::nullopt;
  return code;
}

void CacheEntry::store(std::string_view code) const {
  cache_.store(key_, [&](const std::filesystem::path& path) {
    write_file(path, {bytes_of(checksum(code)), bytes_of(code)}, Sync::No, Readers::Owner);
  });
}

}  // namespace kiln::runtime
