#include "kiln/compile.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <optional>

#include "bindings/arrays.h"
#include "bindings/bindings.h"
#include "bindings/exprs.h"
#include "bindings/interruptible.h"
#include "bindings/rules.h"
#include "bindings/source.h"
#include "cache/cache.h"
#include "check/check.h"
#include "check/run_passes.h"
#include "driver/compile.h"
#include "onnx/operators.h"
#include "onnx/source.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/os/file_status.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

using Shapes = std::map<std::string, std::vector<int64_t>>;
using Names = std::vector<std::string>;
using Range = std::pair<int64_t, int64_t>;
using Dims = std::map<std::string, std::variant<int64_t, Range>>;
using StatePairs = std::variant<std::string, std::map<std::string, std::string>>;

void warn_in_python(const std::string& warning) {
  const nb::gil_scoped_acquire gil;
  nb::module_::import_("kiln._warnings").attr("warn")(warning);
}

CompileOptions make_options(std::string target, std::optional<Shapes> shapes, const std::optional<Dims>& dims,
                            std::string_view precision, int threads, const std::vector<nb::callable>& rules,
                            nb::handle values, const std::optional<std::filesystem::path>& tuning,
                            const Names& separate, const Names& override, std::optional<uint64_t> seed,
                            const std::optional<StatePairs>& state, const Names& last_position) {
  CompileOptions options{.target = std::move(target),
                         .precision = parse_precision(precision),
                         .shapes = std::move(shapes).value_or(Shapes()),
                         .rules = map(rules, to_rule),
                         .tuning = tuning.value_or(""),
                         .warn = warn_in_python,
                         .threads = threads,
                         .separate = {separate.begin(), separate.end()},
                         .override = {override.begin(), override.end()},
                         .seed = seed,
                         .last_position = {last_position.begin(), last_position.end()}};
  if (state) {
    std::visit(Overloaded{[&](const std::string& word) {
                            if (word != "auto")
                              fail("state must be \"auto\", or a mapping from inputs to outputs, not '{}'",
                                   word);
                            options.auto_state = true;
                          },
                          [&](const auto& pairs) { options.state = pairs; }},
               *state);
  }
  if (!values.is_none()) {
    for (const auto& [name, value] : to_feeds(values)) options.values.emplace(name, value);
  }
  for (const auto& [name, sizes] : dims.value_or(Dims())) {
    options.dims[name] = std::visit(Overloaded{[](int64_t size) { return DimRange{size, size}; },
                                               [](Range ends) { return DimRange{ends.first, ends.second}; }},
                                    sizes);
  }
  return options;
}

/// Calls `function`, without the GIL, on a model in any form.
auto with_source(nb::object model, const auto& function) {
  const SourcePtr source = to_source(model);
  const Interruptible interruptible;
  return function(*source);
}

/// The model, or else the inputs whose values, shapes and ranks it needs, and a message that says so.
using Outcome = std::variant<Model, std::tuple<Names, Names, Names, std::string>>;

Outcome compile_model(nb::object model, const CompileOptions& options) {
  return with_source(std::move(model), [&](const Source& source) -> Outcome {
    try {
      return compile_through_cache(source, options).model;
    } catch (const NeedsInputsError& error) {
      const auto& [values, shapes, ranks] = error.needs();
      return std::tuple(values, shapes, ranks, std::string(error.what()));
    }
  });
}

auto declared_ports(nb::object model) {
  const Outline outline = with_source(std::move(model), std::mem_fn(&Source::outline));
  const auto to_tuple = [](const DeclaredPort& port) {
    return std::tuple(port.name, port.dtype ? to_numpy_dtype(*port.dtype) : nb::none(), port.shape,
                      port.is_sequence, port.is_optional);
  };
  return std::tuple(map(outline.inputs, to_tuple), map(outline.outputs, to_tuple),
                    map(outline.defaults, to_tuple));
}

nb::dict model_metadata(nb::object model) {
  const onnx::Metadata metadata = onnx::metadata_of(to_onnx_source(model));
  const auto text = [](const std::string& bytes) {
    return nb::bytes(bytes.data(), bytes.size()).attr("decode")("errors"_a = "replace");
  };
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[text(key)] = text(value);
  nb::dict fields;
  fields["producer_name"] = text(metadata.producer);
  fields["domain"] = text(metadata.domain);
  fields["description"] = text(metadata.description);
  fields["version"] = metadata.version;
  fields["graph_name"] = text(metadata.graph_name);
  fields["graph_description"] = text(metadata.graph_description);
  fields["custom_metadata_map"] = properties;
  return fields;
}

std::vector<std::string> unsupported_nodes(nb::object model) {
  const auto source = to_onnx_source(model);
  const Interruptible interruptible;
  return onnx::find_unsupported(source, {});
}

nb::object copy_input(nb::handle value, std::string_view name) {
  const Array input = to_array(value, name);
  if (input.cuda_device()) fail("input '{}' decides a shape, so it must be in host memory", name);
  return to_numpy(copy_of(input));
}

std::string emit_stage(nb::object model, std::string_view stage, const CompileOptions& options) {
  return with_source(std::move(model),
                     [&](const Source& source) { return emit_source(source, stage, options); });
}

/// It copies the schedule, since another thread may take a step while the GIL is released.
Model build_schedule(Schedule schedule, const CompileOptions& options) {
  const Interruptible interruptible;
  return build(schedule, options);
}

std::vector<nb::object> interpret_model(nb::object model, const nb::dict& feeds, std::optional<Shapes> shapes,
                                        const std::optional<Dims>& dims) {
  const CompileOptions options =
      make_options("cpu", std::move(shapes), dims, "fp32", 1, {}, nb::none(), {}, {}, {}, {}, {}, {});
  const Feeds inputs = to_feeds(feeds);
  return map(
      with_source(std::move(model), [&](const Source& source) { return interpret(source, inputs, options); }),
      to_numpy);
}

auto onnx_operators() {
  return map(onnx::operator_families(), [](const onnx::OperatorFamily& family) {
    return std::pair(family.name, map(family.operators, [](const auto& row) { return row.first; }));
  });
}

}  // namespace

void bind_compile(nb::module_& module) {
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::new_(&make_options), "target"_a = "cpu", "shapes"_a = nb::none(), "dims"_a = nb::none(),
           "precision"_a = "fp32", "threads"_a = 0, "rules"_a = nb::tuple(), "values"_a = nb::none(),
           "tuning"_a = nb::none(), "separate"_a = nb::tuple(), "override"_a = nb::tuple(),
           "seed"_a = nb::none(), "state"_a = nb::none(), "last_position"_a = nb::tuple());
  module.def("compile", compile_model, "model"_a.none(), "options"_a);
  module.def("declared_ports", declared_ports, "model"_a);
  module.def("model_metadata", model_metadata, "model"_a);
  module.def(
      "files_of", [](nb::object model) { return with_source(std::move(model), std::mem_fn(&Source::paths)); },
      "model"_a.none());
  module.def("stamp_of", stamp_of, "path"_a);
  module.def("find_unsupported", unsupported_nodes, "model"_a);
  module.def("copy_input", copy_input, "value"_a.none(), "name"_a);
  module.def("build", build_schedule, "schedule"_a, "options"_a);
  module.def("emit", emit_stage, "model"_a.none(), "stage"_a, "options"_a);

  // For Kiln's own tests.
  module.def("onnx_operators", onnx_operators, "The importer's operators, by family.");
  module.def("interpret", interpret_model, "model"_a, "feeds"_a, nb::kw_only(), "shapes"_a = nb::none(),
             "dims"_a = nb::none(),
             "Runs a model as imported, in the interpreter. The results are in the graph's order.");
  module.def(
      "run_passes",
      [](std::string_view text, const std::vector<std::string>& passes) {
        return run_passes(text, "<text>", passes);
      },
      "text"_a, "passes"_a, "Parses IR text, runs the named loop passes over it, and prints the result.");
}

}  // namespace kiln::python
