#pragma once

#include <optional>

#include "arith/access.h"

namespace kiln {

/// Whether different iterations of the loop never touch an element that one of these accesses, all in
/// its body and to one buffer, writes. The analyzer describes the place where the loop stands.
bool iterations_are_disjoint(const For& loop, const std::vector<Access>& accesses, Analyzer& analyzer);

/// Steps of a reduction that the loop drives may run in any order, but not at the same time.
enum class Steps : uint8_t { Conflict, Commute };

/// A buffer through which one iteration of the loop may affect another.
std::optional<Buffer> find_carried_buffer(const For& loop, Steps steps, Analyzer& analyzer);

/// Whether `write` finishes, while its sweeps run, every element that `read` touches.
bool covers(const Access& write, const Access& read, Analyzer& analyzer);

}  // namespace kiln
