#include "kiln/scope.h"

#include <algorithm>
#include <array>

#include "ir/scope_names.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr std::array<std::string_view, 9> kThreadAxes = {"blockIdx.x",  "blockIdx.y",  "blockIdx.z",
                                                         "threadIdx.x", "threadIdx.y", "threadIdx.z",
                                                         "vthread.x",   "vthread.y",   "vthread.z"};

template <typename Enum>
Enum parse(std::span<const std::string_view> names, std::string_view name, std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("'{}' is not a {}; choose from {}", name, what, fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view to_string(Scope scope) { return kScopeNames.at(static_cast<size_t>(scope)); }
std::string_view to_string(ThreadAxis axis) { return kThreadAxes.at(static_cast<size_t>(axis)); }
Scope parse_scope(std::string_view name) { return parse<Scope>(kScopeNames, name, "memory scope"); }
ThreadAxis parse_thread_axis(std::string_view name) {
  return parse<ThreadAxis>(kThreadAxes, name, "thread axis");
}

}  // namespace kiln
