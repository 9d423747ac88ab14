#pragma once

#include <filesystem>
#include <functional>

#include "frontend/source.h"

namespace kiln::cli {

/// The front end for PyTorch's exported programs, which is in Python.
using ProgramOpener = std::function<SourcePtr(const std::filesystem::path&, const CompileOptions&)>;

/// The `kiln` command. A wheel's is a script that calls this in the Python extension.
int main(int argc, char** argv, const ProgramOpener& open_program = {});

}  // namespace kiln::cli
