// Snapshots of ONNX files, from which a SpecializingModel compiles its variants. They can be pickled.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include "bindings/arrays.h"
#include "bindings/exit.h"
#include "kiln/compile.h"

namespace kiln::python {
namespace {

using namespace nb::literals;
namespace fs = std::filesystem;

using State = std::tuple<fs::path, nb::bytes, std::map<fs::path, nb::bytes>>;

State pickled(const OnnxSnapshot& snapshot) {
  std::map<fs::path, nb::bytes> external_data;
  for (const auto& [name, file] : snapshot.external_data) external_data.emplace(name, copy_to_bytes(file));
  return {snapshot.path, copy_to_bytes(snapshot.bytes), external_data};
}

void unpickle(OnnxSnapshot& place, const State& state) {
  const auto& [path, bytes, external_data] = state;
  OnnxSnapshot snapshot{path, copy_from_bytes(bytes)};
  for (const auto& [name, file] : external_data) snapshot.external_data.emplace(name, copy_from_bytes(file));
  new (&place) OnnxSnapshot(std::move(snapshot));
}

}  // namespace

void bind_snapshot(nb::module_& module) {
  nb::class_<OnnxSnapshot>(module, "Snapshot", "An ONNX file and its external data, copied to memory.")
      .def("__getstate__", pickled)
      .def("__setstate__", unpickle);
  module.def("take_snapshot", take_snapshot, "path"_a, nb::call_guard<WithoutGil>());
}

}  // namespace kiln::python
