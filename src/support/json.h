#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace kiln {

using Json = nlohmann::ordered_json;

/// All in ASCII, so that no name can command a terminal. A path need not be UTF-8, and JSON must be.
inline std::string to_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace kiln
