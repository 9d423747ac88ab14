#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::runtime::cuda {

struct Device {
  /// Its number among the devices that the process sees.
  int ordinal = 0;
  std::string name;
  /// Such as 90 for sm_90.
  int arch = 0;
  int multiprocessors = 0;
  int max_threads = 0;
  /// How much one block can have.
  int64_t shared_bytes = 0;
};

/// The full target string, with any `later_archs` besides the device's own.
std::string target_string(const Device& device, std::span<const int> later_archs = {});

/// Throws if this machine has no driver.
std::vector<Device> list_devices();

/// The one that KILN_DEVICE names, or else the first. Throws if there is none.
Device chosen_device();

/// 90 for "sm_90".
std::optional<int> parse_arch(std::string_view name);

}  // namespace kiln::runtime::cuda
