#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "cli/main.h"
#include "support/containers.h"

namespace kiln::python {

void bind_command(nb::module_& module) {
  module.def("_run_command", [](const std::vector<nb::bytes>& arguments) {
    auto words = map(arguments, [](const nb::bytes& word) { return std::string(word.c_str(), word.size()); });
    std::vector<char*> argv;
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);
    return cli::main(static_cast<int>(words.size()), argv.data());
  });
}

}  // namespace kiln::python
