#pragma once

#include <string_view>

#include "kiln/compile.h"

namespace kiln::opencl {

struct Machine {
  TargetInfo info;
  /// Whether the device has cl_khr_fp16.
  bool has_half = false;
  bool has_int64 = true;
};

/// "opencl" or "adreno", with any of their attributes. What is not given is read from the device; "adreno"
/// has a phone's defaults, and needs no device.
Machine parse_machine(std::string_view text);

}  // namespace kiln::opencl
