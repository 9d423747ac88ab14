#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/opencl/api.h"

namespace kiln::runtime::opencl {

/// What a compiler needs to know of a device. All but `is_gpu` is in its target string.
struct Traits {
  int max_threads = 0;
  int64_t local_memory = 0;
  /// Zero for a device without images.
  int max_image_width = 0;
  int max_image_height = 0;
  bool has_half = false;
  int units = 0;
  int vector_bytes = 0;
  /// Whether local memory is a store of its own, and not just a part of the global one.
  bool has_fast_local = false;
  bool is_gpu = false;

  // A target string names these only where they differ from what these members start as.
  /// How many threads run in step. Zero if the device does not say.
  int wave_size = 0;
  /// Whether it has cl_khr_integer_dot_product, for four bytes packed in 32 bits.
  bool has_int8_dot = false;
  /// The embedded profile may lack them.
  bool has_int64 = true;
  /// How many images one kernel may read, and write.
  int max_read_images = 16;
  int max_written_images = 8;
};

inline constexpr unsigned kLargestWave = 1024;

/// The wave size of a target of the kind "opencl" or "adreno" whose string gives none.
int usual_wave_size(std::string_view kind);

/// The full target string of such a kind.
std::string target_string(std::string_view kind, const Traits& traits);

struct Device {
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  std::string name;
  /// The platform's name, and the versions of the device and of its driver.
  std::string driver;
  Traits traits;
  std::array<size_t, 3> max_group = {};
  int64_t max_allocation = 0;
  /// A sub-buffer starts at a multiple of this many bytes.
  int64_t alignment = 0;
  std::vector<std::string> extensions;
};

/// The devices of every platform, GPUs first. Throws, and says why, if there are none.
const std::vector<Device>& all_devices();

/// The one that KILN_DEVICE names, or else the first.
const Device& chosen_device();

}  // namespace kiln::runtime::opencl
