// The command that this process is running, and its environment.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kiln {

/// The words of the command that started this process.
std::vector<std::string> command_line();

/// The path by which the program was run. Unlike /proc/self/exe, it does not follow links, such as those
/// that lead out of a Python virtual environment.
std::filesystem::path command_path();

/// No other thread may be reading the environment.
void set_environment_variable(const char* name, const std::string& value);

/// Turns this process into another command, which is looked for on the PATH. It returns only if that
/// fails, and `last_system_error` then says why.
void replace_process(const std::vector<std::string>& words);

}  // namespace kiln
