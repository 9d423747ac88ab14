#include "bindings/arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <optional>

#include "bindings/cuda_tensor.h"
#include "bindings/exit.h"
#include "bindings/exprs.h"
#include "support/dtype.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using DenseTensor = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

nb::dlpack::dtype to_dlpack(DType dtype) {
  return {.code = traits(dtype).dlpack_code, .bits = static_cast<uint8_t>(8 * size_of(dtype)), .lanes = 1};
}

std::optional<DType> from_dlpack(nb::dlpack::dtype type) {
  return find_dtype([](const TypeTraits& row) { return to_dlpack(row.dtype); }, type);
}

/// PyTorch may keep a negation or a conjugation as a flag, which DLPack drops. Other tensors pass as they
/// are.
nb::object with_signs_applied(nb::handle value) {
  if (!nb::hasattr(value, "resolve_neg")) return nb::borrow(value);
  return value.attr("resolve_conj")().attr("resolve_neg")();
}

std::optional<Array> share(nb::handle value) {
  const auto tensor = std::make_shared<DenseTensor>();
  if (!nb::try_cast(value, *tensor, /*convert=*/false) || !tensor->is_valid()) return std::nullopt;
  const auto dtype = from_dlpack(tensor->dtype());
  if (!dtype) return std::nullopt;
  return Array::view(*dtype, {tensor->shape_ptr(), tensor->shape_ptr() + tensor->ndim()}, tensor->data(),
                     tensor);
}

Array viewed_as(DType dtype, const Array& array) {
  if (dtype == array.dtype()) return array;
  return Array::view(dtype, array.shape(), array.data(), std::make_shared<Array>(array));
}

/// The same elements as a NumPy array, in row-major order and this machine's byte order.
nb::object make_dense(nb::handle value, std::string_view name) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  nb::object array = nb::borrow(value);
  if (!nb::isinstance(value, numpy.attr("ndarray")) && !nb::isinstance(value, numpy.attr("generic"))) {
    if (!nb::hasattr(value, "__dlpack__")) {
      fail("input '{}' must be a NumPy array or a DLPack tensor, not {}", name, nb::inst_name(value).c_str());
    }
    try {
      array = numpy.attr("from_dlpack")(value);
    } catch (const nb::python_error& error) {
      fail("input '{}' cannot be read through DLPack: {}", name, nb::str(error.value()).c_str());
    }
  }
  return numpy.attr("array")(array, nb::arg("dtype") = array.attr("dtype").attr("newbyteorder")("="),
                             nb::arg("order") = "C");
}

bool is_on_cuda(nb::handle value) {
  return nb::hasattr(value, "__dlpack_device__") &&
         nb::int_(value.attr("__dlpack_device__")()[0]).equal(nb::int_(nb::device::cuda::value));
}

Array share_on_cuda(nb::handle value, std::string_view name, CudaStream stream) {
  // The producer makes this stream wait for the tensor's data. DLPack has no 0 for the legacy stream.
  constexpr uintptr_t kLegacyStream = 1;
  const uintptr_t consumer = stream != nullptr ? reinterpret_cast<uintptr_t>(stream) : kLegacyStream;
  nb::object capsule;
  try {
    capsule = with_signs_applied(value).attr("__dlpack__")(nb::arg("stream") = consumer);
  } catch (const nb::python_error& error) {
    fail("input '{}' cannot be read through DLPack: {}", name, nb::str(error.value()).c_str());
  }
  const auto tensor = std::make_shared<nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>>();
  if (!nb::try_cast(capsule, *tensor, /*convert=*/false) || !tensor->is_valid()) {
    fail("input '{}' is on a CUDA device, so it must be dense and row-major\n  hint: make it contiguous",
         name);
  }
  const auto dtype = from_dlpack(tensor->dtype());
  if (!dtype) fail("input '{}' has an element type that Kiln does not have", name);
  return Array::cuda_view(tensor->device_id(), *dtype,
                          {tensor->shape_ptr(), tensor->shape_ptr() + tensor->ndim()}, tensor->data(),
                          tensor);
}

template <typename Framework>
nb::object share_with(Array array) {
  auto kept = std::make_unique<Array>(std::move(array));
  const nb::capsule owner(kept.get(), [](void* held) noexcept { delete static_cast<Array*>(held); });
  const Array& held = *kept.release();
  const std::vector<size_t> shape(held.shape().begin(), held.shape().end());
  const int device = held.cuda_device() ? nb::device::cuda::value : nb::device::cpu::value;
  return nb::ndarray<Framework>(held.data(), shape.size(), shape.data(), owner, nullptr,
                                to_dlpack(held.dtype()), device, held.cuda_device().value_or(0))
      .cast();
}

nb::dict to_dict(nb::handle mapping) {
  if (nb::isinstance<nb::dict>(mapping)) return nb::borrow<nb::dict>(mapping);
  if (!nb::hasattr(mapping, "keys")) {
    fail("the inputs must be a mapping from names to arrays, not {}", nb::inst_name(mapping).c_str());
  }
  nb::dict copy;
  copy.update(mapping);
  return copy;
}

}  // namespace

Array to_array(nb::handle given, std::string_view name) {
  const DelayExit delay;
  const nb::object value = with_signs_applied(given);
  if (auto array = share(value)) return *std::move(array);
  if (is_on_cuda(value)) fail("input '{}' is on a CUDA device, but is needed on the host", name);
  const nb::object dense = make_dense(value, name);
  const auto type_name = nb::cast<std::string>(dense.attr("dtype").attr("name"));
  const auto dtype = find_dtype(&TypeTraits::name, type_name);
  if (!dtype) fail("input '{}' is {}, which is not an element type that Kiln has", name, type_name);
  // NumPy shares the types of ml_dtypes only as their bits.
  const DType shared = is_emulated(*dtype) ? storage_type(*dtype) : *dtype;
  return viewed_as(*dtype, share(dense.attr("view")(to_numpy_dtype(shared))).value());
}

Feeds to_feeds(nb::handle mapping, CudaTensors cuda, CudaStream stream) {
  const DelayExit delay;
  const nb::dict dict = to_dict(mapping);
  Feeds feeds;
  for (const auto [key, value] : dict) {
    std::string_view name;
    if (!nb::try_cast(key, name)) fail("an input's name must be a str, but one is {}", nb::repr(key).c_str());
    const bool stays_on_device = cuda == CudaTensors::Accept && is_on_cuda(value);
    feeds.emplace(name, stays_on_device ? share_on_cuda(value, name, stream) : to_array(value, name));
  }
  return feeds;
}

nb::object to_numpy(Array array) {
  const DType dtype = array.dtype();
  if (!is_emulated(dtype)) return share_with<nb::numpy>(std::move(array));
  return share_with<nb::numpy>(viewed_as(storage_type(dtype), array)).attr("view")(to_numpy_dtype(dtype));
}

nb::object to_python(Array array) {
  return array.cuda_device() ? nb::cast(CudaTensor{std::move(array)}) : to_numpy(std::move(array));
}

nb::object to_dlpack_producer(Array array) { return share_with<nb::array_api>(std::move(array)); }

nb::bytes copy_to_bytes(const Array& array) { return nb::bytes(array.data(), array.byte_size()); }

Array copy_from_bytes(const nb::bytes& bytes) {
  Array array(DType::U8, {static_cast<int64_t>(bytes.size())});
  std::copy_n(static_cast<const std::byte*>(bytes.data()), bytes.size(), array.data());
  return array;
}

Array copy_of(const Array& array) {
  Array copy(array.dtype(), array.shape());
  std::copy_n(array.data(), array.byte_size(), copy.data());
  return copy;
}

}  // namespace kiln::python
