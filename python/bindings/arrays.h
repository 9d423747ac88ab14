// Converts between Kiln's arrays and those of NumPy and DLPack, without a copy where that is possible.
#pragma once

#include <string_view>

#include "bindings/bindings.h"
#include "kiln/array.h"
#include "kiln/model.h"

namespace kiln::python {

/// A NumPy array or scalar, or a DLPack tensor. It is shared if it is dense, and copied if not; its type
/// never changes. `name` is the input's, for errors.
Array to_array(nb::handle value, std::string_view name);

enum class CudaTensors : bool { Refuse, Accept };

/// A mapping from names to what `to_array` takes, or to dense DLPack tensors on a CUDA device, which are then
/// ready in the order of `stream`.
Feeds to_feeds(nb::handle mapping, CudaTensors cuda = CudaTensors::Refuse, CudaStream stream = nullptr);

/// A NumPy array that shares the data.
nb::object to_numpy(Array array);

/// The same, or a `CudaTensor` if the data are on a CUDA device.
nb::object to_python(Array array);

/// An object with `__dlpack__`, which knows nothing of streams.
nb::object to_dlpack_producer(Array array);

// For pickles.
nb::bytes copy_to_bytes(const Array& array);
Array copy_from_bytes(const nb::bytes& bytes);

/// A copy of an array that is in host memory.
Array copy_of(const Array& array);

}  // namespace kiln::python
