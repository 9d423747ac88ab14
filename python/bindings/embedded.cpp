// Runs of a model inside another framework's program, such as PyTorch's. A step may pass hundreds of tensors,
// whose types and layouts that framework has checked. So they come as addresses, and not through DLPack,
// which takes microseconds for each. The results go into memory that the framework allocates.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/bindings.h"
#include "bindings/interruptible.h"
#include "kiln/model.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/device_choice.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

template <typename Pointer>
Pointer at_address(uintptr_t address) {
  return reinterpret_cast<Pointer>(address);
}

size_t bytes_for(DType dtype, const PartialShape& shape) {
  int64_t bytes = size_of(dtype);
  for (const std::optional<int64_t>& extent : shape) bytes *= extent.value_or(0);
  return static_cast<size_t>(bytes);
}

/// The shapes of the outputs, if all are the same in every run.
std::optional<std::vector<PartialShape>> fixed_output_shapes(const Model& model) {
  std::vector<PartialShape> shapes;
  for (const PortInfo& output : model.outputs()) {
    PartialShape& shape = shapes.emplace_back();
    for (const PortExtent& extent : output.shape) {
      const auto* size = std::get_if<int64_t>(&extent);
      if (size == nullptr) return std::nullopt;
      shape.emplace_back(*size);
    }
  }
  return shapes;
}

class Embedded {
 public:
  explicit Embedded(Model model) : model_(std::move(model)), fixed_shapes_(fixed_output_shapes(model_)) {}

  nb::list run(const std::vector<uintptr_t>& addresses, const std::vector<std::vector<int64_t>>& shapes,
               const nb::callable& allocate, uintptr_t fork_join) const {
    Feeds feeds;
    for (size_t i = 0; i < model_.inputs().size(); ++i) {
      const PortInfo& port = model_.inputs()[i];
      feeds.emplace(port.name, Array::view(port.dtype, shapes.at(i), at_address<void*>(addresses.at(i))));
    }
    const std::vector<PartialShape> output_shapes =
        fixed_shapes_ ? *fixed_shapes_ : model_.output_shapes(feeds);
    const auto offered = nb::cast<std::vector<uintptr_t>>(allocate(output_shapes));
    std::vector<std::span<std::byte>> buffers;
    for (size_t i = 0; i < output_shapes.size(); ++i) {
      const size_t bytes = offered.at(i) != 0 ? bytes_for(model_.outputs()[i].dtype, output_shapes[i]) : 0;
      buffers.emplace_back(at_address<std::byte*>(offered[i]), bytes);
    }

    const std::vector<Array> results =
        run_without_gil(feeds, buffers, at_address<runtime::ForkJoin>(fork_join));
    nb::list own;
    for (size_t i = 0; i < results.size(); ++i) {
      KILN_ASSERT(buffers[i].empty() || results[i].data() == buffers[i].data());
      own.append(offered[i] != 0 ? nb::none() : to_dlpack_producer(results[i]));
    }
    return own;
  }

 private:
  std::vector<Array> run_without_gil(const Feeds& feeds, OutputBuffers buffers,
                                     runtime::ForkJoin fork_join) const {
    const Interruptible interruptible;
    if (fork_join == nullptr || model_.threads() == 1) return model_.run(feeds, buffers);
    std::vector<Array> results;
    runtime::with_lent_threads(fork_join, model_.threads(), [&] { results = model_.run(feeds, buffers); });
    return results;
  }

  Model model_;
  std::optional<std::vector<PartialShape>> fixed_shapes_;
};

nb::object on_device(int number, const nb::callable& function) {
  nb::object result;
  runtime::with_device(number, [&] { result = function(); });
  return result;
}

}  // namespace

void bind_embedded(nb::module_& module) {
  module.def("on_device", on_device, "number"_a, "function"_a, "Calls it, with that GPU as the default.");
  nb::class_<Embedded>(module, "Embedded")
      .def(nb::init<Model>(), "model"_a)
      .def("run", &Embedded::run, "addresses"_a, "shapes"_a, "allocate"_a, "fork_join"_a,
           "Takes dense inputs in the model's order. `allocate` is given the shapes of the outputs, and "
           "returns an address for each. Where that is 0, the result has a DLPack tensor, and otherwise "
           "None. `fork_join` is the address of a GOMP_parallel, or 0.");
}

}  // namespace kiln::python
