#pragma once

#include <string_view>

#include "kiln/schedule.h"

namespace kiln {

// Tail policies as traces and Python name them.

std::string_view name_of(Tail tail);
Tail parse_tail(std::string_view name);

}  // namespace kiln
