#pragma once

#include "ir/verifier.h"

namespace kiln {

// The passes that take a scheduled function to what GPU threads run. Unlike the other loop passes, they must
// run in this order. Each statement at the top of the function is a launch.
//
// In a schedule, each stage has its own loops over the threads, and those are plain concurrent loops, which
// end when all their iterations have. So the legality checks and the interpreter need no notion of a barrier.
// These passes derive the barriers, and which buffers are private:
//
//   bound(blockIdx.x) for g in range(2):            bound(blockIdx.x) for g in range(2):
//     alloc t: float32[32]                            alloc t: float32[32] shared
//     bound(threadIdx.x) for i in range(32):   =>     bound(threadIdx.x) for tx in range(32):
//       t[i] = x[g * 32 + i]                            t[tx] = async(x[g * 32 + tx])
//     bound(threadIdx.x) for j in range(31):            evaluate await_copies(0);  evaluate barrier()
//       y[g * 31 + j] = t[j + 1]                        if tx < 31: y[g * 31 + tx] = t[tx + 1]

// After each of these, the interpreter can still run the function.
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
