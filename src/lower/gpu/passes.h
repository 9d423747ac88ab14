#pragma once

#include "ir/verifier.h"

namespace kiln {

// The passes that take a scheduled function to what GPU threads run, in their order. Each statement at the
// top of the function is a launch. docs/passes.md shows each with an example.

// Until here and through these, loops over threads are plain concurrent loops, which the interpreter runs.
Function share_tuple_parts(const Function& function, const GpuLimits& limits);
Function lower_thread_reductions(const Function& function, const GpuLimits& limits);
Function interleave_virtual_threads(const Function& function, const GpuLimits& limits);
Function align_threads(const Function& function, const GpuLimits& limits);
Function place_buffers(const Function& function, const GpuLimits& limits);
Function copy_asynchronously(const Function& function, const GpuLimits& limits);

// After these, each thread runs the whole of a launch.
Function insert_barriers(const Function& function, const GpuLimits& limits);
Function fuse_threads(const Function& function, const GpuLimits& limits);
Function insert_waits(const Function& function, const GpuLimits& limits);

Function flatten_textures(const Function& function, const GpuLimits& limits);
Function sample_borders(const Function& function, const GpuLimits& limits);
Function widen_halves(const Function& function, const GpuLimits& limits);

/// The height and the width of a texture, in texels.
std::pair<Expr, Expr> image_size(const Buffer& texture);

}  // namespace kiln
