#pragma once

#include <string>
#include <vector>

namespace kiln::runtime {

/// The instruction sets that both this CPU and the operating system support, by LLVM's names, of those
/// that some `Architecture` needs.
std::vector<std::string> host_cpu_features();

/// How many threads can run at once, given the affinity mask and the cgroup's CPU quota.
int available_cores();

}  // namespace kiln::runtime
