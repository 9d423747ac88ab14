#include "runtime/cpu/features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>

#include "support/os/cores.h"

namespace kiln::runtime {

#if defined(__x86_64__)
namespace {

struct Cpuid {
  /// A leaf that the CPU does not have reads as zeros.
  explicit Cpuid(unsigned leaf, unsigned part = 0) { __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx); }

  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// Bits of XCR0: the registers that the operating system saves when it switches threads.
constexpr unsigned kYmmState = 0x06;
constexpr unsigned kZmmState = 0xe6;
constexpr unsigned kTileState = 0x60000;

// Bits of EDX in leaf 7.
constexpr unsigned kAmxBfloat16 = 1U << 22;
constexpr unsigned kAmxInt8 = 1U << 25;

unsigned saved_register_state() {
  if ((Cpuid(1).ecx & bit_OSXSAVE) == 0) return 0;
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

std::vector<std::string> detect_features() {
  const unsigned basic = Cpuid(1).ecx;
  const unsigned structured = Cpuid(7).ebx;
  const unsigned extended = Cpuid(0x80000001).ecx;
  const unsigned saved = saved_register_state();

  std::vector<std::string> features = {"sse2"};
  const auto add = [&](const char* name, unsigned present, unsigned state = 0) {
    if (present != 0 && (saved & state) == state) features.emplace_back(name);
  };
  add("sse3", basic & bit_SSE3);
  add("ssse3", basic & bit_SSSE3);
  add("sse4.1", basic & bit_SSE4_1);
  add("sse4.2", basic & bit_SSE4_2);
  add("popcnt", basic & bit_POPCNT);
  add("avx", basic & bit_AVX, kYmmState);
  add("avx2", structured & bit_AVX2, kYmmState);
  add("fma", basic & bit_FMA, kYmmState);
  add("f16c", basic & bit_F16C, kYmmState);
  add("bmi", structured & bit_BMI);
  add("bmi2", structured & bit_BMI2);
  add("lzcnt", extended & bit_LZCNT);
  add("movbe", basic & bit_MOVBE);
  add("avx512f", structured & bit_AVX512F, kZmmState);
  add("avx512cd", structured & bit_AVX512CD, kZmmState);
  add("avx512bw", structured & bit_AVX512BW, kZmmState);
  add("avx512dq", structured & bit_AVX512DQ, kZmmState);
  add("avx512vl", structured & bit_AVX512VL, kZmmState);
  const unsigned newer = Cpuid(7).eax >= 1 ? Cpuid(7, 1).eax : 0;
  add("avxvnni", newer & bit_AVXVNNI, kYmmState);
  add("avx512vnni", Cpuid(7).ecx & bit_AVX512VNNI, kZmmState);
  add("avx512bf16", newer & bit_AVX512BF16, kZmmState);
  // A sandbox may keep the tiles from its programs although the system saves them.
  const unsigned tiles = offers_matrix_tiles() ? Cpuid(7).edx : 0;
  add("amx-int8", tiles & kAmxInt8, kTileState);
  add("amx-bf16", tiles & kAmxBfloat16, kTileState);
  return features;
}

}  // namespace

bool has_slow_bfloat16() {
  static const bool is_intel = Cpuid(0).ebx == signature_INTEL_ebx;
  return is_intel;
}

std::vector<std::string> host_cpu_features() {
  // A hypervisor traps every CPUID, so they are asked once.
  static const std::vector<std::string> features = detect_features();
  return features;
}
#elif defined(__aarch64__)
std::vector<std::string> host_cpu_features() {
  // Linux's HWCAP_ASIMDDP and HWCAP2_BF16.
  constexpr uint64_t kDotProduct = 1 << 20;
  constexpr uint64_t kBfloat16 = 1 << 14;
  const auto [first, second] = hardware_capabilities();
  // The calling convention itself uses its registers.
  std::vector<std::string> features = {"neon"};
  if ((first & kDotProduct) != 0) features.emplace_back("dotprod");
  if ((second & kBfloat16) != 0) features.emplace_back("bf16");
  return features;
}
bool has_slow_bfloat16() { return false; }
#else
std::vector<std::string> host_cpu_features() { return {}; }
bool has_slow_bfloat16() { return false; }
#endif

}  // namespace kiln::runtime
