#include "targets/cuda/ptx_version.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace kiln::cuda {
namespace {

struct OldestVersion {
  std::string_view arch;
  std::string_view version;
};

/// None is below 8.0, which came with CUDA 12.0, the oldest driver that Kiln opens. Kernels must use no later
/// instruction: tests/gpu/cuda/test_architectures.py has ptxas check that.
constexpr auto kOldestVersions = std::to_array<OldestVersion>({
    {"sm_75", "8.0"},
    {"sm_80", "8.0"},
    {"sm_86", "8.0"},
    {"sm_87", "8.0"},
    {"sm_89", "8.0"},
    {"sm_90", "8.0"},
    {"sm_100", "8.6"},
    {"sm_103", "8.8"},
    {"sm_110", "9.0"},
    {"sm_120", "8.7"},
    {"sm_121", "8.8"},
});

}  // namespace

std::string with_oldest_version(std::string ptx, std::string_view arch) {
  const auto* const oldest = std::ranges::find(kOldestVersions, arch, &OldestVersion::arch);
  if (oldest == kOldestVersions.end()) return ptx;
  constexpr std::string_view kDirective = "\n.version ";
  const size_t directive = ptx.find(kDirective);
  if (directive == std::string::npos) fail("NVRTC has written PTX that has no .version");
  const size_t start = directive + kDirective.size();
  ptx.replace(start, ptx.find('\n', start) - start, oldest->version);
  return ptx;
}

}  // namespace kiln::cuda
