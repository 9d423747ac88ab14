#pragma once

#include "kiln/array.h"

struct CUstream_st;

namespace kiln {

/// A `cudaStream_t` or a `CUstream`. Null is the legacy default stream.
using CudaStream = CUstream_st*;

/// Readies a run's output on a CUDA device for work on `stream`, with no wait on the host. That work starts
/// after the output is written, and the output's memory serves no other run until all that was queued while
/// the array lived is done. So the stream must outlive the array. For any other array it does nothing.
///
/// It is not needed for the stream that `enqueue` was given, nor for the legacy default stream after `run`.
void use_on_stream(const Array& output, CudaStream stream);

}  // namespace kiln
