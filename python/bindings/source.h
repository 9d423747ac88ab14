// Opens whatever Python passes as a model.
#pragma once

#include <nanobind/stl/filesystem.h>

#include "bindings/bindings.h"
#include "bindings/exit.h"
#include "frontend/tensor_program.h"
#include "kiln/compile.h"
#include "onnx/source.h"
#include "support/error.h"

namespace kiln::python {

/// Takes a path, bytes, an onnx.ModelProto or a snapshot. `model` becomes what the result refers to, and must
/// outlive it.
inline OnnxSource to_onnx_source(nb::object& model) {
  const DelayExit delay;
  if (nb::isinstance<OnnxSnapshot>(model)) return nb::cast<OnnxSnapshot>(model);
  if (nb::hasattr(model, "SerializeToString")) model = model.attr("SerializeToString")();
  if (nb::isinstance<nb::bytes>(model)) {
    const auto bytes = nb::borrow<nb::bytes>(model);
    return std::span(static_cast<const std::byte*>(bytes.data()), bytes.size());
  }
  std::filesystem::path path;
  if (!nb::try_cast(model, path)) {
    fail("the model must be a path, bytes or an onnx.ModelProto, not {}", nb::inst_name(model).c_str());
  }
  return path;
}

/// The same, or a GraphBuilder or a Schedule as it is now.
inline SourcePtr to_source(nb::object& model) {
  if (nb::isinstance<GraphBuilder>(model)) return nb::cast<const GraphBuilder&>(model).source();
  if (nb::isinstance<Schedule>(model)) return open_tensor_program(nb::cast<const Schedule&>(model));
  return onnx::open(to_onnx_source(model));
}

}  // namespace kiln::python
