// What Kiln reports of a compiled model and of the machine: launches, memory and devices.

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "kiln/devices.h"
#include "kiln/model.h"
#include "support/error.h"

namespace kiln::python {
namespace {

const char* role_name(const ArgumentInfo& argument) {
  constexpr std::array kNames = {"input", "output", "weight", "activation", "state"};
  return kNames.at(static_cast<size_t>(argument.role));
}

void bind_launch(nb::module_& module) {
  nb::class_<ArgumentInfo>(module, "Argument", "A tensor that a kernel reads or writes.")
      .def_ro("tensor", &ArgumentInfo::tensor, "The same number in every launch that takes the tensor.")
      .def_prop_ro("role", role_name, "'input', 'output', 'weight', 'activation' or 'state'.")
      .def_ro("is_image", &ArgumentInfo::is_image, "Otherwise it is a buffer.")
      .attr("__module__") = "kiln";
  nb::class_<LaunchInfo>(module, "Launch", "One call of a kernel.")
      .def_ro("kernel", &LaunchInfo::kernel, "The kernel's name.")
      .def_ro("rules", &LaunchInfo::rules, "The schedule rules that shaped the kernel.")
      .def_ro("factor_type", &LaunchInfo::factor_type,
              "The type that it multiplies in, such as 'int8'; '' if it has no product.")
      .def_ro("nodes", &LaunchInfo::nodes, "The nodes of the source model that it computes.")
      .def_ro("arguments", &LaunchInfo::arguments, "What it reads, and then what it writes.")
      .def_ro("group", &LaunchInfo::group, "The threads of a group on three axes; None on a CPU.")
      .def_ro("grid", &LaunchInfo::grid, "How many groups run; None on a CPU, or if a dimension decides.")
      .def_ro("shared_bytes", &LaunchInfo::shared_bytes, "The memory that a group shares.")
      .def("__repr__",
           [](const LaunchInfo& launch) { return fmt::format("<kiln.Launch {}>", launch.kernel); })
      .attr("__module__") = "kiln";
}

void bind_memory(nb::module_& module) {
  nb::class_<MemoryInfo>(module, "Memory", "What a model takes, in bytes.")
      .def_ro("code_bytes", &MemoryInfo::code_bytes)
      .def_ro("weight_bytes", &MemoryInfo::weight_bytes)
      .def_ro("arena_bytes", &MemoryInfo::arena_bytes,
              "One run's activations in buffers; None if a dimension decides.")
      .def_ro("image_bytes", &MemoryInfo::image_bytes, "The same for those in images.")
      .attr("__module__") = "kiln";
}

void bind_devices(nb::module_& module) {
  nb::class_<DeviceInfo>(module, "Device", "Something on this machine that runs models.")
      .def_ro("kind", &DeviceInfo::kind, "'cpu', 'opencl' or 'cuda'.")
      .def_ro("number", &DeviceInfo::number, "Among those of its kind, for KILN_DEVICE.")
      .def_ro("name", &DeviceInfo::name)
      .def_ro("driver", &DeviceInfo::driver)
      .def_ro("targets", &DeviceInfo::targets, "Strings that compile for this very device, on any machine.")
      .def_ro("is_gpu", &DeviceInfo::is_gpu, "An OpenCL device may be the CPU under another name.")
      .def("__repr__",
           [](const DeviceInfo& device) {
             return fmt::format("<kiln.Device {} {}: {}>", device.kind, device.number, device.name);
           })
      .attr("__module__") = "kiln";
  module.def("devices", [] { return list_devices().devices; }, "This machine's devices, the CPU first.");
}

}  // namespace

void bind_reports(nb::module_& module) {
  bind_launch(module);
  bind_memory(module);
  bind_devices(module);
}

}  // namespace kiln::python
