#include "kiln/compile.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <optional>

#include "bindings/arrays.h"
#include "bindings/bindings.h"
#include "bindings/rules.h"
#include "driver/tools.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

using Shapes = std::map<std::string, std::vector<int64_t>>;
using Range = std::pair<int64_t, int64_t>;
using Dims = std::map<std::string, std::variant<int64_t, Range>>;

CompileOptions make_options(std::string target, std::optional<Shapes> shapes, const std::optional<Dims>& dims,
                            std::string_view precision, int threads, const std::vector<nb::callable>& rules) {
  CompileOptions options{.target = std::move(target),
                         .precision = parse_precision(precision),
                         .shapes = std::move(shapes).value_or(Shapes()),
                         .rules = map(rules, to_rule),
                         .threads = threads};
  for (const auto& [name, sizes] : dims.value_or(Dims())) {
    options.dims[name] = std::visit(Overloaded{[](int64_t size) { return DimRange{size, size}; },
                                               [](Range ends) { return DimRange{ends.first, ends.second}; }},
                                    sizes);
  }
  return options;
}

/// Calls `function`, without the GIL, on a path, on bytes, or on the bytes of an onnx.ModelProto.
auto with_source(nb::object model, const auto& function) {
  if (nb::hasattr(model, "SerializeToString")) model = model.attr("SerializeToString")();
  OnnxSource source;
  if (nb::isinstance<nb::bytes>(model)) {
    const auto bytes = nb::borrow<nb::bytes>(model);
    source = std::span(static_cast<const std::byte*>(bytes.data()), bytes.size());
  } else if (!nb::try_cast(model, source.emplace<std::filesystem::path>())) {
    fail("the model must be a path, bytes or an onnx.ModelProto, not {}", nb::inst_name(model).c_str());
  }
  const nb::gil_scoped_release release;
  return function(source);
}

Model compile_model(nb::object model, const CompileOptions& options) {
  return with_source(std::move(model), [&](const OnnxSource& source) { return compile(source, options); });
}

std::string emit_stage(nb::object model, std::string_view stage, const CompileOptions& options) {
  return with_source(std::move(model),
                     [&](const OnnxSource& source) { return emit(source, stage, options); });
}

// These two copy the schedule, since another thread may take a step while the GIL is released.

Model build_schedule(Schedule schedule, const CompileOptions& options) {
  const nb::gil_scoped_release release;
  return build(schedule, options);
}

std::string emit_schedule(Schedule schedule, std::string_view stage, const CompileOptions& options) {
  const nb::gil_scoped_release release;
  return emit(schedule, stage, options);
}

std::vector<nb::object> interpret_model(nb::object model, const nb::dict& feeds, std::optional<Shapes> shapes,
                                        const std::optional<Dims>& dims) {
  const CompileOptions options = make_options("cpu", std::move(shapes), dims, "fp32", 1, {});
  std::vector<Array> inputs;
  for (const auto [name, value] : feeds) inputs.push_back(to_array(value, nb::str(name).c_str()));
  return map(with_source(std::move(model),
                         [&](const OnnxSource& source) { return interpret(source, inputs, options); }),
             to_numpy);
}

}  // namespace

void bind_compile(nb::module_& module) {
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::new_(&make_options), "target"_a = "cpu", "shapes"_a = nb::none(), "dims"_a = nb::none(),
           "precision"_a = "fp32", "threads"_a = 0, "rules"_a = nb::tuple());
  module.def("compile", compile_model, "model"_a.none(), "options"_a);
  module.def("build", build_schedule, "schedule"_a, "options"_a);
  module.def("emit", emit_schedule, "model"_a, "stage"_a, "options"_a);
  module.def("emit", emit_stage, "model"_a.none(), "stage"_a, "options"_a);

  // For Kiln's own tests.
  module.def(
      "interpret", interpret_model, "model"_a, "feeds"_a, nb::kw_only(), "shapes"_a = nb::none(),
      "dims"_a = nb::none(),
      "Runs a model as imported, in the interpreter. The feeds and the results are in the graph's order.");
  module.def(
      "run_passes",
      [](std::string_view text, const std::vector<std::string>& passes) {
        return run_passes(text, "<text>", passes);
      },
      "text"_a, "passes"_a, "Parses IR text, runs the named loop passes over it, and prints the result.");
}

}  // namespace kiln::python
