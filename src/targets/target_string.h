#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// The attributes of a target string, "kind" or "kind:a=b,c=d".
class TargetAttributes {
 public:
  /// Throws if an attribute is not among `names`, has no value, or is given twice.
  TargetAttributes(std::string_view target, std::initializer_list<std::string_view> names);

  std::optional<std::string_view> text(std::string_view name) const;
  std::optional<int64_t> bytes(std::string_view name, int64_t least) const;
  std::optional<int> count(std::string_view name, int least = 1,
                           int most = std::numeric_limits<int>::max()) const;
  /// 0 or 1.
  std::optional<bool> flag(std::string_view name) const;

 private:
  std::optional<int64_t> integer(std::string_view name, int64_t least, int64_t most,
                                 std::string_view meaning) const;

  std::map<std::string, std::string, std::less<>> values_;
};

}  // namespace kiln
