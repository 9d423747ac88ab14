#include "runtime/opencl/binary_cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/bytes.h"
#include "support/error.h"
#include "support/write_file.h"

namespace kiln::runtime::opencl {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 32;

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

fs::path from_environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path default_folder() {
  if (const fs::path cache = from_environment("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "kiln";
  if (const fs::path home = from_environment("HOME"); home.is_absolute()) return home / ".cache/kiln";
  return {};
}

}  // namespace

CacheEntry::CacheEntry(std::initializer_list<std::string_view> key) {
  const fs::path chosen = from_environment("KILN_CACHE");
  is_users_choice_ = !chosen.empty();
  const fs::path folder = is_users_choice_ ? chosen : default_folder();
  if (folder.empty() || folder == "off") return;
  std::string digests;
  for (const std::string_view part : key) digests += digest(part);
  path_ = folder / "opencl" / digest(digests);
}

/// It covers the name, so that a sound entry under another's name is damage too.
std::string CacheEntry::checksum(std::string_view binary) const {
  return digest(path_.filename().string() + digest(binary));
}

std::optional<std::string> CacheEntry::load() const {
  std::error_code error;
  if (!fs::is_regular_file(path_, error)) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(path_, std::ios::binary).rdbuf();
  const std::string entry = std::move(contents).str();
  if (entry.size() <= kDigestLength) return std::nullopt;
  std::string binary = entry.substr(kDigestLength);
  if (!entry.starts_with(checksum(binary))) return std::nullopt;
  return binary;
}

void CacheEntry::store(std::string_view binary) const {
  try {
    std::error_code error;
    fs::create_directories(path_.parent_path(), error);
    if (error) fail("{}: cannot make the folder: {}", path_.parent_path().string(), error.message());
    write_file(path_, {bytes_of(checksum(binary)), bytes_of(binary)});
  } catch (const Error& error) {
    if (is_users_choice_) {
      fail("{}\n  hint: set KILN_CACHE to a folder that can be written, or to off", error.what());
    }
  }
}

}  // namespace kiln::runtime::opencl
