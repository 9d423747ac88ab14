#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// Parses IR text, runs the named loop passes over each function, and prints the result.
/// `source` names the text in errors.
std::string run_passes(std::string_view text, std::string_view source,
                       const std::vector<std::string>& passes);

struct PassDescription {
  std::string_view name;
  std::string_view summary;
};
std::vector<PassDescription> describe_passes();

}  // namespace kiln
