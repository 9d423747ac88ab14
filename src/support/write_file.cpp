#include "support/write_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <random>

#include "support/descriptor.h"
#include "support/error.h"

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

}  // namespace

void write_file(const fs::path& path, const std::vector<std::span<const std::byte>>& parts) {
  struct stat old{};
  const bool replacing = stat(path.c_str(), &old) == 0;
  if (replacing && S_ISDIR(old.st_mode)) cannot_write(path, "it is a directory");
  if (replacing && !S_ISREG(old.st_mode)) cannot_write(path, "it is not a regular file");

  // A symbolic link keeps pointing at the file.
  std::error_code error;
  const fs::path destination = replacing ? fs::canonical(path, error) : path;
  if (error) cannot_write(path, error.message());

  const fs::path temporary = temporary_beside(destination);
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.valid()) cannot_write(path, last_system_error());

  const bool done = (!replacing || fchmod(file.get(), old.st_mode & 0777) == 0) &&
                    std::ranges::all_of(parts, [&](auto part) { return file.write_all(part); }) &&
                    fsync(file.get()) == 0 && std::rename(temporary.c_str(), destination.c_str()) == 0;
  if (!done) {
    const std::string reason = last_system_error();
    unlink(temporary.c_str());
    cannot_write(path, reason);
  }
}

}  // namespace kiln
