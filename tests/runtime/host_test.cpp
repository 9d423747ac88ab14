#include <sched.h>

#include <thread>

#include "runtime/cpu/features.h"
#include "support/containers.h"
#include "support/os/cgroup.h"
#include "support/os/cores.h"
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

class Cgroup : public FolderTest {
 protected:
  /// Shows the group `top` of a hierarchy at `place`.
  void mount(std::string_view type, std::string_view top, std::string_view place, std::string_view options) {
    mounts_ += fmt::format("35 24 0:30 {} {} rw shared:9 - {} none rw,{}\n", top, place, type, options);
    put("proc/self/mountinfo", mounts_);
  }

  void put_v1_quota(const std::filesystem::path& group, int microseconds) {
    put(group / "cpu.cfs_period_us", "100000\n");
    put(group / "cpu.cfs_quota_us", fmt::format("{}\n", microseconds));
  }

 private:
  std::string mounts_ = "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n";
};

TEST_F(Cgroup, V2TakesTheTightestAncestorRoundedUp) {
  mount("cgroup2", "/", "/sys/fs/cgroup", "nsdelegate");
  put("proc/self/cgroup", "0::/pod/app\n");
  put("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_core_limit(folder), std::nullopt);
  put("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  put("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_core_limit(folder), 3);
}

TEST_F(Cgroup, V1IsFoundWhenOnlyTheContainersGroupIsMounted) {
  mount("cgroup", "/other", "/sys/fs/cgroup/cpuset", "cpuset");
  mount("cgroup", "/docker/abc", "/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct");
  put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  put_v1_quota("sys/fs/cgroup/cpu,cpuacct", -1);
  EXPECT_EQ(cgroup_core_limit(folder), std::nullopt);
  put_v1_quota("sys/fs/cgroup/cpu,cpuacct", 50000);
  EXPECT_EQ(cgroup_core_limit(folder), 1);
}

TEST_F(Cgroup, V1IsFoundInAChildOfTheContainersGroup) {
  mount("cgroup", "/docker/abc", "/sys/fs/cgroup/cpu", "cpu");
  put("proc/self/cgroup", "4:cpu:/docker/abc/worker\n");
  put_v1_quota("sys/fs/cgroup/cpu", 800000);
  put_v1_quota("sys/fs/cgroup/cpu/worker", 200000);
  EXPECT_EQ(cgroup_core_limit(folder), 2);
}

TEST_F(Cgroup, V2IsFoundBesideV1) {
  mount("cgroup", "/", "/sys/fs/cgroup/memory", "memory");
  mount("cgroup2", "/", "/sys/fs/cgroup/unified", "nsdelegate");
  put("proc/self/cgroup", "3:memory:/other\n0::/app\n");
  put("sys/fs/cgroup/unified/other/cpu.max", "100000 100000\n");
  put("sys/fs/cgroup/unified/app/cpu.max", "400000 100000\n");
  EXPECT_EQ(cgroup_core_limit(folder), 4);
}

TEST_F(Cgroup, MayBeMountedAnywhere) {
  mount("cgroup2", "/", "/my\\040groups", "nsdelegate");
  put("proc/self/cgroup", "0::/\n");
  put("my groups/cpu.max", "500000 100000\n");
  EXPECT_EQ(cgroup_core_limit(folder), 5);
}

TEST_F(Cgroup, AnotherGroupsQuotaDoesNotCount) {
  mount("cgroup2", "/docker/ab", "/neighbour", "nsdelegate");
  put("proc/self/cgroup", "0::/docker/abc\n");
  put("neighbour/cpu.max", "100000 100000\n");
  EXPECT_EQ(cgroup_core_limit(folder), std::nullopt);
}

TEST_F(Cgroup, MayBeAbsent) { EXPECT_EQ(cgroup_core_limit(folder), std::nullopt); }

}  // namespace
}  // namespace kiln::test
