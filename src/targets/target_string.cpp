#include "targets/target_string.h"

#include <charconv>

#include "runtime/backend.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {

TargetAttributes::TargetAttributes(std::string_view target, std::initializer_list<std::string_view> names) {
  const std::string_view kind = runtime::target_kind(target);
  for (std::string_view rest = target.substr(kind.size()); !rest.empty();) {
    const std::string_view attribute = rest.substr(1, rest.find(',', 1) - 1);
    rest.remove_prefix(attribute.size() + 1);
    const size_t equals = attribute.find('=');
    const std::string_view name = attribute.substr(0, equals);
    if (equals == std::string_view::npos || !contains(names, name)) {
      fail("'{}' is not an attribute of the target {}; it takes {}=", attribute, kind,
           fmt::join(names, "=, "));
    }
    if (!values_.emplace(name, attribute.substr(equals + 1)).second) {
      fail("the target attribute {} is given twice", name);
    }
  }
}

std::optional<std::string_view> TargetAttributes::text(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return std::nullopt;
  return found->second;
}

std::optional<int64_t> TargetAttributes::bytes(std::string_view name, int64_t least) const {
  // Rules multiply these, so they stay far from overflow.
  return integer(name, least, int64_t{1} << 40, fmt::format("a size in bytes, from {} to 1 TiB", least));
}

std::optional<int> TargetAttributes::count(std::string_view name, int least, int most) const {
  return integer(name, least, most, fmt::format("a whole number from {} to {}", least, most));
}

std::optional<bool> TargetAttributes::flag(std::string_view name) const {
  const auto value = integer(name, 0, 1, "0 or 1");
  return value ? std::optional(*value == 1) : std::nullopt;
}

std::optional<int64_t> TargetAttributes::integer(std::string_view name, int64_t least, int64_t most,
                                                 std::string_view meaning) const {
  const auto digits = text(name);
  if (!digits) return std::nullopt;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits->begin(), digits->end(), value);
  if (error != std::errc() || end != digits->end() || value < least || value > most) {
    fail("the target attribute {} is {}, not '{}'", name, meaning, *digits);
  }
  return value;
}

}  // namespace kiln
