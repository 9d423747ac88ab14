#include "support/os/find_files.h"

#include <fmt/format.h>
#include <glob.h>

#include "support/scope_exit.h"

namespace kiln {

std::vector<std::filesystem::path> find_files(const std::filesystem::path& folder, std::string_view pattern) {
  if (folder.empty()) return {};
  std::string escaped;
  for (const char letter : folder.string()) {
    escaped += letter == '/' ? std::string{'/'} : std::string{'\\', letter};
  }
  glob_t found = {};
  const ScopeExit release([&] { globfree(&found); });
  if (glob(fmt::format("{}/{}", escaped, pattern).c_str(), 0, nullptr, &found) != 0) return {};
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

}  // namespace kiln
