// Parses a `cuda` target string into what the rules need to know. With several architectures, the schedules
// suit the oldest.
#include "targets/cuda/machine.h"

#include <array>

#include "runtime/cuda/device.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/target_string.h"

namespace kiln::cuda {
namespace {

using runtime::cuda::Device;

constexpr int kOldestArch = 75;
/// The first with cp.async.
constexpr int kAsyncCopyArch = 80;
constexpr int kWarpSize = 32;
constexpr int kMostThreads = 1024;
/// What one block can have on an H100, which is the most of any chip.
constexpr int64_t kMostSharedBytes = 227 << 10;

/// What one block can have on every chip of that architecture or a later one, where the file must run too.
int64_t portable_shared_bytes(int arch) { return (arch < kAsyncCopyArch ? 64 : 99) << 10; }

/// A common chip of an architecture. The count of multiprocessors affects only speed.
struct Chip {
  int arch;
  int multiprocessors;
};

constexpr auto kChips = std::to_array<Chip>({
    {75, 40},    // T4
    {80, 108},   // A100
    {86, 82},    // RTX 3090
    {87, 16},    // Jetson AGX Orin
    {89, 128},   // RTX 4090
    {90, 132},   // H100
    {100, 148},  // B200
    {120, 170},  // RTX 5090
});

/// The shapes of `mma.sync`. There is none for TF32, so float32 factors are never rounded.
std::vector<DotInstruction> dot_instructions(int arch) {
  struct Row {
    int first_arch;
    DotInstruction instruction;
  };
  const std::vector<Row> rows = {
      {75, {"mma", DType::F16, DType::F16, DType::F32, 16, 8, 16, kWarpSize}},
      {80, {"mma_bf16", DType::BF16, DType::BF16, DType::F32, 16, 8, 16, kWarpSize}},
      {80, {"mma_u8", DType::U8, DType::I8, DType::I32, 16, 8, 32, kWarpSize}},
      {80, {"mma_s8", DType::I8, DType::I8, DType::I32, 16, 8, 32, kWarpSize}},
  };
  return map(filter(rows, [&](const Row& row) { return arch >= row.first_arch; }), &Row::instruction);
}

void check_age(int arch) {
  if (arch >= kOldestArch) return;
  fail<UnsupportedError>("Kiln compiles for sm_{} and later, not for sm_{}", kOldestArch, arch);
}

/// "sm_90+sm_80" gives 80 and 90. Whether one exists is for NVRTC to say, so one that is newer than the table
/// works too.
std::vector<int> parse_archs(std::string_view text) {
  std::vector<int> archs;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view name = text.substr(start, text.find('+', start) - start);
    const auto arch = runtime::cuda::parse_arch(name);
    if (!arch) {
      fail("'{}' is not a CUDA architecture; use a name such as sm_90, or several as in sm_80+sm_90", name);
    }
    check_age(*arch);
    append_unique(archs, *arch);
    start += name.size() + 1;
  }
  std::ranges::sort(archs);
  return archs;
}

Device typical_device(int arch) {
  const Chip& chip = *std::prev(std::ranges::upper_bound(kChips, arch, {}, &Chip::arch));
  return {.arch = arch,
          .multiprocessors = chip.multiprocessors,
          .max_threads = kMostThreads,
          .shared_bytes = portable_shared_bytes(arch)};
}

}  // namespace

Machine parse_machine(std::string_view text) {
  const TargetAttributes attributes(text, {"arch", "units", "max_threads", "shared_memory"});
  const auto units = attributes.count("units");
  const auto max_threads = attributes.count("max_threads", kWarpSize, kMostThreads);
  const auto shared_bytes = attributes.count("shared_memory", 1024, kMostSharedBytes);
  if (max_threads && *max_threads % kWarpSize != 0) {
    fail("the target attribute max_threads is a multiple of {}, not '{}'", kWarpSize, *max_threads);
  }

  const auto named = attributes.text("arch");
  std::vector<int> archs = named ? parse_archs(*named) : std::vector<int>();
  Device device = named ? typical_device(archs[0]) : runtime::cuda::chosen_device();
  if (!named) archs = {device.arch};
  check_age(device.arch);
  device.multiprocessors = units.value_or(device.multiprocessors);
  device.max_threads = max_threads.value_or(device.max_threads);
  device.shared_bytes =
      shared_bytes ? *shared_bytes : std::min(device.shared_bytes, portable_shared_bytes(device.arch));
  Machine machine{.archs = map(archs, [](int arch) { return fmt::format("sm_{}", arch); })};
  TargetInfo& info = machine.info;
  info.name = target_string(device, std::span(archs).subspan(1));
  info.is_gpu = true;
  info.vector_bytes = 16;
  info.max_threads = device.max_threads;
  info.shared_bytes = device.shared_bytes;
  info.has_fast_shared = true;
  info.has_async_copies = device.arch >= kAsyncCopyArch;
  info.compute_units = device.multiprocessors;
  info.warp_size = kWarpSize;
  info.wave_size = kWarpSize;
  info.dot_instructions = dot_instructions(device.arch);
  info.has_tensor_cores = contains(map(info.dot_instructions, &DotInstruction::threads), kWarpSize);
  return machine;
}

}  // namespace kiln::cuda
