#include "runtime/cuda/device.h"

#include <array>
#include <charconv>

#include "runtime/cuda/driver.h"
#include "runtime/device_choice.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::runtime::cuda {
namespace {

Device describe(int ordinal) {
  int handle = 0;
  driver().device_get(&handle, ordinal);
  std::array<char, 256> name = {};
  driver().device_get_name(name.data(), name.size() - 1, handle);
  const auto get = [&](Attribute attribute) {
    int value = 0;
    driver().device_get_attribute(&value, attribute, handle);
    return value;
  };
  return {.ordinal = ordinal,
          .name = name.data(),
          .arch = 10 * get(Attribute::ComputeCapabilityMajor) + get(Attribute::ComputeCapabilityMinor),
          .multiprocessors = get(Attribute::MultiprocessorCount),
          .max_threads = get(Attribute::MaxThreadsPerBlock),
          .shared_bytes = get(Attribute::MaxSharedMemoryPerBlockOptin)};
}

}  // namespace

std::string target_string(const Device& device, std::span<const int> later_archs) {
  std::string archs = fmt::format("sm_{}", device.arch);
  for (const int arch : later_archs) archs += fmt::format("+sm_{}", arch);
  return fmt::format("cuda:arch={},units={},max_threads={},shared_memory={}", archs, device.multiprocessors,
                     device.max_threads, device.shared_bytes);
}

std::vector<Device> list_devices() {
  const Status status = driver().init.unchecked(0);
  if (status == Status::NoDevice) return {};
  check(status, driver().init.name);
  int count = 0;
  driver().device_get_count(&count);
  std::vector<Device> devices(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) devices[ordinal] = describe(ordinal);
  return devices;
}

Device chosen_device() {
  const std::vector<Device> devices = list_devices();
  if (devices.empty()) {
    fail(
        "the NVIDIA driver finds no device\n"
        "  hint: check CUDA_VISIBLE_DEVICES; to compile for a GPU elsewhere, name it, as in cuda:arch=sm_90");
  }
  return devices[choose_device("CUDA", map(devices, &Device::name))];
}

std::optional<int> parse_arch(std::string_view name) {
  if (!name.starts_with("sm_")) return std::nullopt;
  int arch = 0;
  const auto [end, error] = std::from_chars(name.begin() + 3, name.end(), arch);
  if (error != std::errc() || end != name.end() || arch < 10) return std::nullopt;
  return arch;
}

}  // namespace kiln::runtime::cuda
