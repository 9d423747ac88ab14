#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::runtime {

enum class CpuFamily : uint8_t { X86, Arm };

/// What `arch=` names in a target string.
struct Architecture {
  std::string_view name;
  CpuFamily family;
  int vector_bytes;
  int vector_registers;
  /// All that its code needs of the machine that runs it.
  std::vector<std::string> features;
};

/// Within a family, the oldest comes first.
const std::vector<Architecture>& architectures();

/// The newest whose code this machine can run.
const Architecture& host_architecture();

/// The bytes of one core's data caches, which affect only speed. The defaults suit a core that is not known.
struct Caches {
  int64_t l1 = 32 << 10;
  int64_t l2 = 512 << 10;
};

Caches host_caches();

/// The target string that compiles for this machine on any other.
std::string host_cpu_target();

}  // namespace kiln::runtime
