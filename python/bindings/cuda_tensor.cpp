#include "bindings/cuda_tensor.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/exprs.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

nb::object to_capsule(const CudaTensor& tensor, nb::handle stream, nb::handle max_version,
                      nb::handle dl_device, nb::handle copy) {
  // To DLPack, None is the legacy stream, and -1 means that the consumer orders its work by itself.
  if (stream.is_none()) {
    use_on_stream(tensor.array, nullptr);
  } else if (!stream.equal(nb::int_(-1))) {
    use_on_stream(tensor.array, to_cuda_stream(stream, "stream"));
  }
  return to_dlpack_producer(tensor.array)
      .attr("__dlpack__")("max_version"_a = max_version, "dl_device"_a = dl_device, "copy"_a = copy);
}

nb::tuple device_of(const CudaTensor& tensor) {
  return nb::make_tuple(nb::device::cuda::value, tensor.array.cuda_device().value_or(0));
}

}  // namespace

CudaStream to_cuda_stream(nb::handle handle, const char* parameter) {
  uintptr_t address = 0;
  if (nb::isinstance<nb::bool_>(handle) || !nb::try_cast(handle, address, /*convert=*/false)) {
    throw nb::type_error(fmt::format("{} must be a CUDA stream's handle, an int such as "
                                     "torch.cuda.current_stream().cuda_stream, not {}",
                                     parameter, nb::repr(handle).c_str())
                             .c_str());
  }
  return reinterpret_cast<CudaStream>(address);
}

void bind_cuda_tensor(nb::module_& module) {
  nb::class_<CudaTensor>(module, "CudaTensor",
                         "An output on a CUDA device. Another library takes it through DLPack, with no copy.")
      .def("__dlpack__", to_capsule, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", device_of)
      .def_prop_ro("shape",
                   [](const CudaTensor& tensor) { return nb::tuple(nb::cast(tensor.array.shape())); })
      .def_prop_ro(
          "dtype", [](const CudaTensor& tensor) { return to_numpy_dtype(tensor.array.dtype()); },
          "The element type, as a numpy.dtype.")
      .attr("__module__") = "kiln";
}

}  // namespace kiln::python
