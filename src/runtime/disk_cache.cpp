#include "runtime/disk_cache.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <map>
#include <mutex>
#include <vector>

#include "support/bytes.h"
#include "support/digest.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/os/file_status.h"
#include "support/os/folders.h"
#include "support/os/last_error.h"
#include "support/os/write_file.h"

namespace kiln::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::array kShelves = {"models", "opencl", "kernels"};
constexpr uint64_t kUsualBytes = uint64_t{4} << 30;
/// The most entries on each shelf. There is a limit because trimming looks at every one.
constexpr size_t kMostEntries = 2000;
/// A temporary file that is this old has lost its writer.
constexpr time_t kAbandonedSeconds = 3600;

struct NamedFolder {
  std::mutex mutex;
  std::string path;
} named;

fs::path named_folder() {
  const std::scoped_lock lock(named.mutex);
  return named.path;
}

fs::path default_folder() {
  if (const fs::path cache = environment_variable("XDG_CACHE_HOME"); cache.is_absolute())
    return cache / "kiln";
  if (const fs::path home = environment_variable("HOME"); home.is_absolute()) return home / ".cache/kiln";
  return {};
}

uint64_t size_limit() {
  const std::string text = environment_variable("KILN_CACHE_SIZE");
  if (text.empty()) return kUsualBytes;
  constexpr auto kUnits = std::to_array<std::string_view>({"", "K", "M", "G"});
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const auto* const unit = std::ranges::find(kUnits, end);
  const auto shift = 10 * (unit - kUnits.begin());
  if (error != std::errc() || unit == kUnits.end() || count > UINT64_MAX >> shift) {
    fail("KILN_CACHE_SIZE is '{}', which is not a size such as 500M or 10G", text);
  }
  return count << shift;
}

bool is_entry(const fs::path& path) {
  const std::string name = path.filename();
  return name.size() == kDigestLength && name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

struct Entry {
  std::pair<time_t, long> used;
  uint64_t bytes = 0;
  fs::path path;
};

void try_to_remove(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

/// Removes abandoned files on the way. Other processes may be adding and removing meanwhile.
void list_entries(const fs::path& shelf, std::vector<Entry>& entries) {
  std::error_code error;
  for (fs::directory_iterator file(shelf, error), end; !error && file != end; file.increment(error)) {
    const auto status = regular_file_at(file->path());
    if (!status) continue;
    const auto& [bytes, modified] = *status;
    if (is_entry(file->path())) {
      entries.push_back({{modified.tv_sec, modified.tv_nsec}, bytes, file->path()});
    } else if (is_temporary(file->path()) && std::time(nullptr) - modified.tv_sec > kAbandonedSeconds) {
      try_to_remove(file->path());
    }
  }
}

/// A shelf that already exists may be open to other users. Its entries are made private, and so is the folder
/// itself, unless it also holds files that are not Kiln's.
void make_private(const fs::path& shelf) {
  using fs::perms;
  std::error_code error;
  const perms granted = fs::status(shelf, error).permissions();
  if (error || (granted & (perms::group_all | perms::others_all)) == perms::none) return;
  bool holds_other_files = false;
  std::error_code ignored;
  for (fs::directory_iterator file(shelf, error), end; !error && file != end; file.increment(error)) {
    const bool is_own =
        (is_entry(file->path()) || is_temporary(file->path())) && regular_file_at(file->path());
    if (is_own) fs::permissions(file->path(), perms::owner_read | perms::owner_write, ignored);
    holds_other_files |= !is_own;
  }
  if (!holds_other_files) fs::permissions(shelf, perms::owner_all, ignored);
}

}  // namespace

void DiskCache::name_folder(const fs::path& folder) {
  std::string path = folder.empty() ? folder : fs::absolute(folder);
  const std::scoped_lock lock(named.mutex);
  named.path = std::move(path);
}

std::optional<DiskCache> DiskCache::open(Shelf shelf) {
  fs::path chosen = named_folder();
  if (chosen.empty()) {
    if (!switch_variable("KILN_CACHE").value_or(true)) return std::nullopt;
    chosen = path_variable("KILN_CACHE");
  }
  const fs::path folder = chosen.empty() ? default_folder() : chosen;
  if (folder.empty()) return std::nullopt;
  DiskCache cache;
  cache.root_ = fs::absolute(folder);
  cache.shelf_ = cache.root_ / kShelves.at(static_cast<size_t>(shelf));
  cache.most_bytes_ = size_limit();
  cache.is_users_choice_ = !chosen.empty();
  make_private(cache.shelf_);
  return cache;
}

fs::path DiskCache::path_of(std::string_view key) const { return shelf_ / digest(bytes_of(key)); }

std::optional<fs::path> DiskCache::find(std::string_view key) const {
  fs::path path = path_of(key);
  if (std::error_code error; !fs::is_regular_file(path, error)) return std::nullopt;
  touch(path);  // It is no matter if the entry is read-only, or another user's.
  return path;
}

bool DiskCache::can_store() const {
  const bool exists = make_private_folder(shelf_);
  if (exists && can_write_in(shelf_)) return true;
  if (!is_users_choice_) return false;
  fail("{}: cannot {} the folder: {}\n  hint: set KILN_CACHE to a folder that can be written, or to off",
       shelf_.string(), exists ? "write to" : "make", last_system_error());
}

void DiskCache::store(std::string_view key, FunctionRef<void(const fs::path&)> write) const {
  const fs::path path = path_of(key);
  try {
    write(path);
  } catch (const Error&) {
    return;
  }
  touch(path);
}

/// Touches nothing but entries, since the folder may hold other files.
void DiskCache::trim() const {
  std::vector<Entry> entries;
  for (const char* shelf : kShelves) list_entries(root_ / shelf, entries);
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uint64_t bytes = 0;
  std::map<fs::path, size_t> counts;
  for (const Entry& entry : entries) {
    size_t& count = counts[entry.path.parent_path()];
    if (count == kMostEntries || entry.bytes > most_bytes_ - bytes) {
      try_to_remove(entry.path);
    } else {
      bytes += entry.bytes;
      ++count;
    }
  }
}

}  // namespace kiln::runtime
