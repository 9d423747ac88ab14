#pragma once

#include <string>
#include <vector>

namespace kiln::runtime {

/// The instruction sets that both this CPU and the operating system support, by LLVM's names. On x86
/// they are drawn from: sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 fma f16c bmi bmi2 lzcnt movbe avx512f
/// avx512cd avx512bw avx512dq avx512vl.
std::vector<std::string> host_cpu_features();

/// How many threads can run at once, given the affinity mask and the cgroup's CPU quota.
int available_cores();

}  // namespace kiln::runtime
