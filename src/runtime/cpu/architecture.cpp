#include "runtime/cpu/architecture.h"

#include <algorithm>

#include "runtime/cpu/features.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/os/cores.h"

namespace kiln::runtime {

const std::vector<Architecture>& architectures() {
  static const std::vector<Architecture> all = [] {
    using Features = std::vector<std::string>;
    const Features v1 = {"sse2"};
    const Features v2 = concatenated(v1, Features{"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"});
    const Features v3 =
        concatenated(v2, Features{"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"});
    const Features v4 = concatenated(v3, Features{"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"});
    return std::vector<Architecture>{
        {"x86-64", CpuFamily::X86, 16, 16, v1},        {"x86-64-v2", CpuFamily::X86, 16, 16, v2},
        {"x86-64-v3", CpuFamily::X86, 32, 16, v3},     {"x86-64-v4", CpuFamily::X86, 64, 32, v4},
        {"aarch64", CpuFamily::Arm, 16, 32, {"neon"}},
    };
  }();
  return all;
}

const Architecture& host_architecture() {
  const std::vector<std::string> host = host_cpu_features();
  const auto is_present = [&](const std::string& feature) { return contains(host, feature); };
  const auto newest = std::find_if(architectures().rbegin(), architectures().rend(), [&](const auto& arch) {
    return std::ranges::all_of(arch.features, is_present);
  });
  if (newest == architectures().rend()) fail<UnsupportedError>("this CPU is neither x86-64 nor AArch64");
  return *newest;
}

bool is_within(const Extension& extension, const Architecture& arch) {
  const Architecture& base = *std::ranges::find(architectures(), extension.base, &Architecture::name);
  return std::ranges::all_of(base.features,
                             [&](const std::string& name) { return contains(arch.features, name); });
}

std::vector<std::string> host_extensions() {
  const std::vector<std::string> host = host_cpu_features();
  std::vector<std::string> names;
  for (const Extension& extension : kExtensions) {
    // A virtual machine may hide any one feature, and show those that build on it.
    const bool is_usable = is_within(extension, host_architecture()) &&
                           (extension.companion.empty() || contains(host, extension.companion));
    if (is_usable && contains(host, extension.name)) names.emplace_back(extension.name);
  }
  if (has_slow_bfloat16() && !contains(names, "amx-bf16")) std::erase(names, "avx512bf16");
  return names;
}

Caches host_caches() {
  // Some virtual machines do not tell, and nor do most Arm systems.
  Caches caches;
  if (const int64_t bytes = l1_data_cache_bytes(); bytes > 0) caches.l1 = bytes;
  if (const int64_t bytes = l2_cache_bytes(); bytes > 0) caches.l2 = bytes;
  return caches;
}

std::string cpu_target(const Architecture& arch, const std::vector<std::string>& extensions) {
  return fmt::format("cpu:arch={}{}{}", arch.name,
                     extensions.empty() ? "" : ",features=", fmt::join(extensions, "+"));
}

std::string host_cpu_target() {
  const auto [l1, l2] = host_caches();
  return fmt::format("{},l1={},l2={}", cpu_target(host_architecture(), host_extensions()), l1, l2);
}

}  // namespace kiln::runtime
