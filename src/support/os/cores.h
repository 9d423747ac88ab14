#pragma once

#include <cstdint>

namespace kiln {

/// How many cores this thread's affinity mask lets it run on.
int allowed_cores();

// One core's caches. The size is not positive if the system does not tell.

int64_t l1_data_cache_bytes();
int64_t l2_cache_bytes();

}  // namespace kiln
