#include "support/os/cores.h"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <thread>

namespace kiln {

int allowed_cores() {
  // The system refuses a mask that is narrower than its own, and one cpu_set_t holds only 1024 CPUs.
  std::array<cpu_set_t, 8> mask{};
  return sched_getaffinity(0, sizeof(mask), mask.data()) == 0
             ? CPU_COUNT_S(sizeof(mask), mask.data())
             : static_cast<int>(std::thread::hardware_concurrency());
}

int64_t l1_data_cache_bytes() { return sysconf(_SC_LEVEL1_DCACHE_SIZE); }
int64_t l2_cache_bytes() { return sysconf(_SC_LEVEL2_CACHE_SIZE); }

}  // namespace kiln
