#include "targets/cpu/target.h"

#include <unistd.h>

#include <charconv>

#include "runtime/cpu/features.h"
#include "support/containers.h"
#include "support/error.h"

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

int64_t parse_bytes(std::string_view name, std::string_view text) {
  int64_t bytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bytes);
  if (error != std::errc() || end != text.data() + text.size() || bytes < 1024) {
    fail("the target attribute {} is a size in bytes, 1024 or more, not '{}'", name, text);
  }
  return bytes;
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
  const std::string_view kind = text.substr(0, text.find(':'));
  if (kind == "cuda" || kind == "opencl" || kind == "adreno") {
    fail<UnsupportedError>("Kiln cannot compile for '{}' yet; use cpu", kind);
  }
  if (kind != "cpu") fail("'{}' is not a target; use cpu, or for example cpu:arch=x86-64-v3", text);

  Target target;
  target.info.l1_bytes = host_cache(_SC_LEVEL1_DCACHE_SIZE, 32 << 10);
  target.info.l2_bytes = host_cache(_SC_LEVEL2_CACHE_SIZE, 512 << 10);
  std::string_view arch = host_arch();
  std::string caches;
  for (std::string_view rest = text.substr(kind.size()); !rest.empty();) {
    const std::string_view attribute = rest.substr(1, rest.find(',', 1) - 1);
    rest.remove_prefix(attribute.size() + 1);
    const size_t equals = attribute.find('=');
    const std::string_view name = attribute.substr(0, equals);
    if (equals == std::string_view::npos || (name != "arch" && name != "l1" && name != "l2")) {
      fail("'{}' is not an attribute of the target cpu; it takes arch=, l1= and l2=", attribute);
    }
    if (name == "arch") {
      arch = attribute.substr(equals + 1);
    } else {
      (name == "l1" ? target.info.l1_bytes : target.info.l2_bytes) =
          parse_bytes(name, attribute.substr(equals + 1));
      caches += fmt::format(",{}", attribute);
    }
  }
  set_arch(target, arch);
  target.info.name = fmt::format("cpu:arch={}{}", arch, caches);
  return target;
}

}  // namespace kiln::cpu
