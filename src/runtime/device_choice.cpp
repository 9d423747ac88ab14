#include "runtime/device_choice.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "support/environment.h"
#include "support/error.h"
#include "support/scope_exit.h"

namespace kiln::runtime {

namespace {

thread_local std::optional<int> chosen_by_thread;

}  // namespace

void with_device(int number, FunctionRef<void()> work) {
  const std::optional<int> outer = std::exchange(chosen_by_thread, number);
  const ScopeExit leave([&] { chosen_by_thread = outer; });
  work();
}

size_t choose_device(std::string_view kind, std::span<const std::string> names) {
  const std::string wanted =
      chosen_by_thread ? std::to_string(*chosen_by_thread) : environment_variable("KILN_DEVICE");
  if (wanted.empty()) return 0;

  for (size_t i = 0; i < names.size(); ++i) {
    if (wanted == std::to_string(i)) return i;
  }
  // A lone digit is a wrong number, where "740" is a name.
  const bool is_number = wanted.size() == 1 && std::isdigit(static_cast<unsigned char>(wanted[0])) != 0;
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  std::string choices;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!is_number && !std::ranges::search(names[i], wanted, {}, lower, lower).empty()) return i;
    choices += fmt::format("\n  {}: {}", i, names[i]);
  }
  fail("there is no {} device '{}'; set --device or KILN_DEVICE to a number or a name from:{}", kind, wanted,
       choices);
}

}  // namespace kiln::runtime
