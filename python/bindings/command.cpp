// The `kiln` command inside Python, where it can also open PyTorch's exported programs.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "cli/main.h"
#include "support/containers.h"
#include "support/foreign_files.h"

namespace kiln::python {

namespace {

using namespace nb::literals;

/// A graph that has been built for the sizes that the options give, and so is not given them again.
class SizedGraph final : public Source {
 public:
  explicit SizedGraph(SourcePtr built) : built_(std::move(built)) {}

  Graph to_graph(const CompileOptions& options, const std::vector<std::string>& outputs) const override {
    CompileOptions rest = options;
    rest.shapes.clear();
    rest.dims.clear();
    return built_->to_graph(rest, outputs);
  }
  Outline outline() const override { return built_->outline(); }

 private:
  SourcePtr built_;
};

SourcePtr open_program(const std::filesystem::path& path, const CompileOptions& options) {
  std::map<std::string, std::pair<int64_t, int64_t>> dims;
  for (const auto& [name, range] : options.dims) dims[name] = {range.min, range.max};
  try {
    const nb::object graph =
        nb::module_::import_("kiln._models").attr("as_graph")(path, options.shapes, dims);
    return std::make_shared<SizedGraph>(nb::cast<const GraphBuilder&>(graph).source());
  } catch (const nb::python_error& error) {
    throw Error(nb::str(error.value()).c_str());
  }
}

}  // namespace

void bind_command(nb::module_& module) {
  module.def("is_exported_program", is_exported_program, "path"_a);
  module.def("_run_command", [](const std::vector<nb::bytes>& arguments) {
    auto words = map(arguments, [](const nb::bytes& word) { return std::string(word.c_str(), word.size()); });
    std::vector<char*> argv;
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);
    return cli::main(static_cast<int>(words.size()), argv.data(), open_program);
  });
}

}  // namespace kiln::python
