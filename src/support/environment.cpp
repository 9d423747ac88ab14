#include "support/environment.h"

#include <array>
#include <cctype>

#include "support/containers.h"

namespace kiln {

std::optional<bool> switch_variable(const char* name) {
  constexpr auto kOff =
      std::to_array<std::string_view>({"0", "off", "false", "no", "none", "disable", "disabled"});
  constexpr auto kOn = std::to_array<std::string_view>({"1", "on", "true", "yes", "enable", "enabled"});
  std::string word;
  for (const unsigned char letter : environment_variable(name)) {
    if (letter > ' ') word += static_cast<char>(std::tolower(letter));
  }
  if (contains(kOff, word)) return false;
  if (contains(kOn, word)) return true;
  return std::nullopt;
}

std::string path_variable(const char* name) {
  return switch_variable(name).has_value() ? "" : environment_variable(name);
}

}  // namespace kiln
