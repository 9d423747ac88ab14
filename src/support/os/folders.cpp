#include "support/os/folders.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace kiln {

bool make_private_folder(const std::filesystem::path& folder) {
  const auto make = [&] { return mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST; };
  return make() || (errno == ENOENT && make_private_folder(folder.parent_path()) && make());
}

bool can_write_in(const std::filesystem::path& folder) { return access((folder / ".").c_str(), W_OK) == 0; }

}  // namespace kiln
