#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::runtime::opencl {

/// The place on disk for one built program: under KILN_CACHE, which may be "off", or else in the user's
/// cache folder.
class CacheEntry {
 public:
  /// `key` is all that the binary depends on.
  explicit CacheEntry(std::initializer_list<std::string_view> key);

  bool is_enabled() const { return !path_.empty(); }

  /// Nothing if the entry is missing or damaged.
  std::optional<std::string> load() const;

  /// Throws only if KILN_CACHE chose the folder. The default one need not be writable.
  void store(std::string_view binary) const;

 private:
  std::string checksum(std::string_view binary) const;

  std::filesystem::path path_;
  bool is_users_choice_ = false;
};

}  // namespace kiln::runtime::opencl
