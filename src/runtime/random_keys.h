#pragma once

#include <cstdint>

namespace kiln::runtime {

/// The bits from which one run makes all its random numbers. They come from the system, so even the children
/// of a fork differ.
int64_t draw_key();

/// Makes the keys of all later runs in this process a sequence that follows from `seed`.
void seed_keys(uint64_t seed);

}  // namespace kiln::runtime
