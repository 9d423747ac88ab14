#include "support/os/cores.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "support/os/cgroup.h"

namespace kiln {

int allowed_cores() {
  // The system refuses a mask that is narrower than its own, and one cpu_set_t holds only 1024 CPUs.
  std::array<cpu_set_t, 8> mask{};
  return sched_getaffinity(0, sizeof(mask), mask.data()) == 0
             ? CPU_COUNT_S(sizeof(mask), mask.data())
             : static_cast<int>(std::thread::hardware_concurrency());
}

int available_cores() {
  const int allowed = allowed_cores();
  return std::max(1, std::min(allowed, cgroup_core_limit().value_or(allowed)));
}

int64_t l1_data_cache_bytes() { return sysconf(_SC_LEVEL1_DCACHE_SIZE); }
int64_t l2_cache_bytes() { return sysconf(_SC_LEVEL2_CACHE_SIZE); }

#if defined(__x86_64__) && !defined(__ANDROID__)
namespace {

// Linux's ARCH_GET_XCOMP_SUPP, ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
constexpr int kGetSupportedState = 0x1021;
constexpr int kRequestState = 0x1023;
constexpr int kTileData = 18;

}  // namespace

bool offers_matrix_tiles() {
  uint64_t supported = 0;
  return syscall(SYS_arch_prctl, kGetSupportedState, &supported) == 0 && (supported >> kTileData & 1) != 0;
}
bool claim_matrix_tiles() { return syscall(SYS_arch_prctl, kRequestState, kTileData) == 0; }
#else
bool offers_matrix_tiles() { return false; }
bool claim_matrix_tiles() { return false; }
#endif

std::pair<uint64_t, uint64_t> hardware_capabilities() { return {getauxval(AT_HWCAP), getauxval(AT_HWCAP2)}; }

}  // namespace kiln
