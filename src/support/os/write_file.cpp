#include "support/os/write_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <random>

#include "support/error.h"
#include "support/os/descriptor.h"
#include "support/os/folders.h"
#include "support/os/held_signals.h"
#include "support/os/last_error.h"
#include "support/scope_exit.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, std::string_view reason) {
  fail("{}: cannot write the file: {}", path.string(), reason);
}

/// A name in the same folder, since a rename cannot cross file systems.
fs::path temporary_beside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".kiln-{:08x}{:08x}.tmp", random(), random());
}

void check_replaceable(const fs::path& path, const struct stat& old) {
  if (S_ISDIR(old.st_mode)) cannot_write(path, "it is a directory");
  if (!S_ISREG(old.st_mode)) cannot_write(path, "it is not a regular file");
}

bool give_name(const Descriptor& unnamed, const fs::path& name) {
  const std::string link = fmt::format("/proc/self/fd/{}", unnamed.get());
  return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

void write_file(const fs::path& path, const std::vector<std::span<const std::byte>>& parts, Sync sync,
                Readers readers) {
  struct stat old{};
  const bool replacing = stat(path.c_str(), &old) == 0;
  if (replacing) check_replaceable(path, old);

  // A symbolic link keeps pointing at the file.
  std::error_code error;
  const fs::path destination = replacing ? fs::canonical(path, error) : path;
  if (error) cannot_write(path, error.message());

  const bool keeps_mode = replacing && readers == Readers::Usual;
  const mode_t usual_mode = replacing ? old.st_mode & 0777 : 0666;
  const mode_t mode = readers == Readers::Owner ? 0600 : usual_mode;
  const auto fill = [&](const Descriptor& file) {
    const bool done = file.valid() && (!keeps_mode || fchmod(file.get(), mode) == 0) &&
                      std::ranges::all_of(parts, [&](auto part) { return file.write_all(part); }) &&
                      (sync == Sync::No || fsync(file.get()) == 0);
    if (!done) cannot_write(path, last_system_error());
  };

  // The bytes go first to a file with no name, which vanishes if the process is killed. It is then linked
  // under a temporary name, and renamed. A file system that lacks such files gets the temporary name from the
  // start.
  const Descriptor unnamed(
      open((destination.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
  if (unnamed.valid()) fill(unnamed);

  const HeldSignals held;
  const fs::path temporary = temporary_beside(destination);
  const ScopeExit tidy([&] { unlink(temporary.c_str()); });
  if (!unnamed.valid() || !give_name(unnamed, temporary)) {
    fill(Descriptor(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)));
  }
  if (std::rename(temporary.c_str(), destination.c_str()) != 0) cannot_write(path, last_system_error());
}

void check_writable(const fs::path& path) {
  if (struct stat old{}; stat(path.c_str(), &old) == 0) return check_replaceable(path, old);
  if (!can_write_in(path.parent_path())) cannot_write(path, last_system_error());
}

bool is_temporary(const fs::path& path) {
  return path.filename().string().starts_with(".kiln-") && path.extension() == ".tmp";
}

}  // namespace kiln
