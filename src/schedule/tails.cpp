#include "schedule/tails.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

using Named = std::pair<Tail, std::string_view>;
constexpr auto kTails = std::to_array<Named>(
    {{Tail::Guard, "guard"}, {Tail::Peel, "peel"}, {Tail::Shift, "shift"}, {Tail::Fit, "fit"}});

}  // namespace

std::string_view name_of(Tail tail) { return std::ranges::find(kTails, tail, &Named::first)->second; }

Tail parse_tail(std::string_view name) {
  const auto* const found = std::ranges::find(kTails, name, &Named::second);
  if (found == kTails.end()) {
    fail("'{}' is not a tail policy; choose from {}", name, fmt::join(map(kTails, &Named::second), ", "));
  }
  return found->first;
}

}  // namespace kiln
