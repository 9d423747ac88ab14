#pragma once

#include <span>
#include <vector>

#include "kiln/model.h"
#include "runtime/program.h"

namespace kiln::runtime {

/// Points `inputs` at the feeds, in the program's order, and checks their names, types and ranks.
void match_feeds(const Program& program, const Feeds& feeds, std::span<const Array*> inputs);

/// The same for the values of its states, whose fixed extents are checked too.
std::vector<const Array*> match_state(const Program& program, const Feeds& values);

/// The words for a wrong shape. `role` is "input" or "state".
std::string shape_mismatch(const Program& program, std::string_view role, const Port& port,
                           std::span<const int64_t> shape);

}  // namespace kiln::runtime
