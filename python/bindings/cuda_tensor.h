#pragma once

#include "bindings/bindings.h"
#include "kiln/cuda.h"

namespace kiln::python {

/// An output on a CUDA device, which learns from DLPack which streams use it.
struct CudaTensor {
  Array array;
};

/// The stream whose handle is an int, as `torch.cuda.Stream.cuda_stream` is. `parameter` is for errors.
CudaStream to_cuda_stream(nb::handle handle, const char* parameter);

}  // namespace kiln::python
