#pragma once

#include "kiln/compile.h"

namespace kiln {

/// Whether kernels run as groups of threads. That holds for OpenCL on any device.
inline bool is_gpu(const TargetInfo& target) { return target.max_threads > 0; }

inline bool has_images(const TargetInfo& target) { return target.max_image_width > 0; }

}  // namespace kiln
