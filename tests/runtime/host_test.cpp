#include <sched.h>

#include <thread>

#include "runtime/cpu/cgroup.h"
#include "runtime/cpu/features.h"
#include "support/containers.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

using namespace runtime;

#if defined(__x86_64__)
TEST(HostFeatures, AgreeWithTheCompilersOwnDetection) {
  const std::vector<std::string> features = host_cpu_features();
#define EXPECT_AGREEMENT(name) \
  EXPECT_EQ(contains(features, name), __builtin_cpu_supports(name) != 0) << (name)
  EXPECT_AGREEMENT("sse3");
  EXPECT_AGREEMENT("ssse3");
  EXPECT_AGREEMENT("sse4.1");
  EXPECT_AGREEMENT("sse4.2");
  EXPECT_AGREEMENT("popcnt");
  EXPECT_AGREEMENT("avx");
  EXPECT_AGREEMENT("avx2");
  EXPECT_AGREEMENT("fma");
  EXPECT_AGREEMENT("f16c");
  EXPECT_AGREEMENT("bmi");
  EXPECT_AGREEMENT("bmi2");
  EXPECT_AGREEMENT("lzcnt");
  EXPECT_AGREEMENT("movbe");
  EXPECT_AGREEMENT("avx512f");
  EXPECT_AGREEMENT("avx512cd");
  EXPECT_AGREEMENT("avx512bw");
  EXPECT_AGREEMENT("avx512dq");
  EXPECT_AGREEMENT("avx512vl");
}
#endif

TEST(AvailableCores, FollowTheAffinityMask) {
  // A mask belongs to one thread, so this one leaves the other tests alone.
  const std::jthread pinned([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(available_cores(), 1);
  });
}

using Cgroup = FolderTest;

TEST_F(Cgroup, V2TakesTheTightestAncestorRoundedUp) {
  put("proc/self/cgroup", "0::/pod/app\n");
  put("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_core_limit(folder), std::nullopt);
  put("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  put("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_core_limit(folder), 3);
}

TEST_F(Cgroup, V1IsFoundWhenOnlyTheContainersGroupIsMounted) {
  put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_core_limit(folder), std::nullopt);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cgroup_core_limit(folder), 1);
}

TEST_F(Cgroup, MayBeAbsent) { EXPECT_EQ(cgroup_core_limit(folder), std::nullopt); }

}  // namespace
}  // namespace kiln::test
