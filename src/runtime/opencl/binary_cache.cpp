#include "runtime/opencl/binary_cache.h"

#include <fstream>
#include <sstream>

#include "support/bytes.h"
#include "support/digest.h"
#include "support/os/write_file.h"

namespace kiln::runtime::opencl {

CacheEntry::CacheEntry(std::initializer_list<std::string_view> key) {
  for (const std::string_view part : key) key_ += digest(bytes_of(part));
}

/// It covers the key, so that a sound entry under another's name is damage too.
std::string CacheEntry::checksum(std::string_view binary) const {
  return digest(bytes_of(key_ + digest(bytes_of(binary))));
}

std::optional<std::string> CacheEntry::load() const {
  const auto path = cache_ ? cache_->find(key_) : std::nullopt;
  if (!path) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(*path, std::ios::binary).rdbuf();
  const std::string entry = std::move(contents).str();
  if (entry.size() <= kDigestLength) return std::nullopt;
  std::string binary = entry.substr(kDigestLength);
  if (!entry.starts_with(checksum(binary))) return std::nullopt;
  return binary;
}

void CacheEntry::store(std::string_view binary) const {
  if (!cache_ || !cache_->can_store()) return;
  cache_->store(key_, [&](const std::filesystem::path& path) {
    write_file(path, {bytes_of(checksum(binary)), bytes_of(binary)}, Sync::No, Readers::Owner);
  });
}

}  // namespace kiln::runtime::opencl
