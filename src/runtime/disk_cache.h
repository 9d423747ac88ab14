#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "support/function_ref.h"

namespace kiln::runtime {

/// The folder that KILN_CACHE names, which keeps to KILN_CACHE_SIZE by dropping what was used longest ago.
///
/// One user's processes share it without locks, since an entry appears whole. Nothing waits for the disk, so
/// whoever reads an entry must check it. Entries hold code and weights, so only their owner may read them.
class DiskCache {
 public:
  /// The subfolder for one kind of entry. All of them share the limit on size.
  enum class Shelf : uint8_t { Models, OpenCl, Kernels };

  /// Overrides the environment, which an app does not have, unless `folder` is empty.
  static void name_folder(const std::filesystem::path& folder);

  /// Nothing if the cache is off.
  static std::optional<DiskCache> open(Shelf shelf);

  /// Where the entry for `key` lies, if there is one. This counts as a use of it.
  std::optional<std::filesystem::path> find(std::string_view key) const;

  /// Makes the folder. One that cannot be written is an error only if KILN_CACHE chose it.
  bool can_store() const;

  uint64_t most_bytes() const { return most_bytes_; }

  /// Has `write` make the entry at a path. If that fails, as on a full disk, there is just no entry.
  void store(std::string_view key, FunctionRef<void(const std::filesystem::path&)> write) const;
  /// Drops entries until all fit. It follows a store, or many.
  void trim() const;

 private:
  std::filesystem::path path_of(std::string_view key) const;

  std::filesystem::path root_;
  std::filesystem::path shelf_;
  uint64_t most_bytes_ = 0;
  bool is_users_choice_ = false;
};

}  // namespace kiln::runtime
