#pragma once

#include <array>
#include <string_view>

namespace kiln {

/// In the order of `Scope`. They are keywords of IR text.
inline constexpr std::array<std::string_view, 7> kScopeNames = {
    "global", "shared", "local", "warp", "texture_activation", "texture_nhwc", "texture_weight"};

}  // namespace kiln
