#pragma once

#include <array>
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

/// What `features=` names in a target string: instructions that only some CPUs of an architecture have.
struct Extension {
  /// LLVM's.
  std::string_view name;
  /// The oldest architecture that can have it.
  std::string_view base;
  /// Another without which Kiln has no use for it.
  std::string_view companion;
};

inline constexpr auto kExtensions = std::to_array<Extension>({
    {"avxvnni", "x86-64-v3"},
    {"avx512vnni", "x86-64-v4"},
    {"avx512bf16", "x86-64-v4"},
    {"amx-int8", "x86-64-v4", "avx512vnni"},
    {"amx-bf16", "x86-64-v4", "avx512bf16"},
    {"dotprod", "aarch64"},
    {"bf16", "aarch64"},
});

/// Within a family, the oldest comes first.
const std::vector<Architecture>& architectures();

/// The newest whose code this machine can run.
const Architecture& host_architecture();

/// Whether a CPU of that architecture can have it.
bool is_within(const Extension& extension, const Architecture& arch);

/// The extensions that this machine has, and gains by.
std::vector<std::string> host_extensions();

/// The bytes of one core's data caches, which affect only speed. The defaults suit a core that is not known.
struct Caches {
  int64_t l1 = 32 << 10;
  int64_t l2 = 512 << 10;
};

Caches host_caches();

/// Such as "cpu:arch=x86-64-v4,features=avx512vnni+avx512bf16".
std::string cpu_target(const Architecture& arch, const std::vector<std::string>& extensions);

/// The target string that compiles for this machine on any other.
std::string host_cpu_target();

}  // namespace kiln::runtime
