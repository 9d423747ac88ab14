#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/dtype.h"

namespace kiln {

/// An instruction that multiplies narrow numbers and adds them to wider sums:
/// `sums[rows, columns] += left[rows, depth] * right[depth, columns]`.
struct DotInstruction {
  /// On a GPU, the names of its intrinsics begin with this.
  std::string name;
  DType left = DType::F16;
  DType right = DType::F16;
  DType sums = DType::F32;
  int rows = 1;
  int columns = 1;
  int depth = 1;
  /// How many threads issue it together.
  int threads = 1;
  /// The registers that it needs beside its operands, where the machine takes several instructions for it.
  int temporaries = 0;
  /// Unless 0, it is exact only for right factors from 0 to this.
  int largest_right = 0;
};

/// Zero for a GPU.
struct CpuCapabilities {
  int64_t l1_bytes = 0;
  int64_t l2_bytes = 0;
};

/// Zero for a CPU.
struct GpuCapabilities {
  int max_threads = 0;
  int64_t shared_bytes = 0;
  /// Whether operands are worth copying to shared memory.
  bool has_fast_shared = false;
  /// Whether such a copy can go on while the threads compute.
  bool has_async_copies = false;
  int compute_units = 0;
  /// How many threads can read each other's registers; 1 if none can.
  int warp_size = 0;
  /// How many threads run in step. A group takes as long as the next multiple of this would.
  int wave_size = 0;
  /// Whether a warp can multiply matrices.
  bool has_tensor_cores = false;
  /// Whether tensors are kept in images, and how large those may be, in texels.
  bool has_images = false;
  int64_t max_image_width = 0;
  int64_t max_image_height = 0;
  /// How many images one kernel may read, and write.
  int max_read_images = 0;
  int max_written_images = 0;
};

/// What a rule may know of the machine. Each capability has a name: none follows from the size of another.
struct TargetInfo : CpuCapabilities, GpuCapabilities {
  /// The full target string.
  std::string name;
  /// Whether kernels run as groups of threads. That holds for OpenCL on any device.
  bool is_gpu = false;
  int vector_bytes = 0;
  int vector_registers = 0;
  /// Best first.
  std::vector<DotInstruction> dot_instructions;
};

TargetInfo describe_target(std::string_view target = "cpu");

}  // namespace kiln
