#include "targets/cpu/target.h"

#include <unistd.h>

#include "runtime/cpu/features.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/target_string.h"

namespace kiln::cpu {
namespace {

struct Level {
  std::string_view arch;
  int vector_bytes;
  int vector_registers;
  /// Beyond those of the level before.
  std::vector<std::string> features;
};

const std::vector<Level>& levels() {
  static const std::vector<Level> all = {
      {"x86-64", 16, 16, {}},
      {"x86-64-v2", 16, 16, {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"}},
      {"x86-64-v3", 32, 16, {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}},
      {"x86-64-v4", 64, 32, {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}},
  };
  return all;
}

std::string_view host_arch() {
  const std::vector<std::string> features = runtime::host_cpu_features();
  std::string_view best;
  for (const Level& level : levels()) {
    if (!std::ranges::all_of(level.features,
                             [&](const std::string& feature) { return contains(features, feature); })) {
      break;
    }
    best = level.arch;
  }
  return best;
}

/// Some virtual machines do not tell. Cache sizes affect only speed.
int64_t host_cache(int name, int64_t usual) {
  const int64_t bytes = sysconf(name);
  return bytes > 0 ? bytes : usual;
}

void set_arch(Target& target, std::string_view arch) {
  for (const Level& level : levels()) {
    append(target.features, level.features);
    if (level.arch != arch) continue;
    target.arch = arch;
    target.info.vector_bytes = level.vector_bytes;
    target.info.vector_registers = level.vector_registers;
    return;
  }
  const std::string known = fmt::format("{}", fmt::join(map(levels(), &Level::arch), ", "));
  if (arch == "aarch64") {
    fail<UnsupportedError>("Kiln cannot compile for aarch64 yet; the architectures are {}", known);
  }
  fail("'{}' is not an architecture; choose from {}", arch, known);
}

}  // namespace

Target parse_target(std::string_view text) {
  const TargetAttributes attributes(text, {"arch", "l1", "l2"});
  Target target;
  set_arch(target, attributes.text("arch").value_or(host_arch()));
  target.info.name = "cpu:arch=" + target.arch;
  const auto cache_size = [&](std::string_view name, int64_t on_host) {
    const auto bytes = attributes.bytes(name, 1024);
    if (bytes) target.info.name += fmt::format(",{}={}", name, *bytes);
    return bytes.value_or(on_host);
  };
  target.info.l1_bytes = cache_size("l1", host_cache(_SC_LEVEL1_DCACHE_SIZE, 32 << 10));
  target.info.l2_bytes = cache_size("l2", host_cache(_SC_LEVEL2_CACHE_SIZE, 512 << 10));
  return target;
}

}  // namespace kiln::cpu
