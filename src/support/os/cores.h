#pragma once

#include <cstdint>
#include <utility>

namespace kiln {

/// How many cores this thread's affinity mask lets it run on.
int allowed_cores();
/// How many threads can run at once, given the affinity mask and the cgroup's CPU quota.
int available_cores();

// One core's caches. The size is not positive if the system does not tell.

int64_t l1_data_cache_bytes();
int64_t l2_cache_bytes();

/// Whether the system lets programs use AMX's tiles.
bool offers_matrix_tiles();
/// A process must ask for them, since they make every signal's frame larger. Returns whether it has them now.
bool claim_matrix_tiles();

/// The two words of flags by which the system tells an Arm program what the processor can do.
std::pair<uint64_t, uint64_t> hardware_capabilities();

}  // namespace kiln
