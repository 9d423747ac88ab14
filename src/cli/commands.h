#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "frontend/source.h"
#include "kiln/error.h"

namespace kiln::cli {

/// A wrong call, as opposed to a failure: the exit status is 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Everything that the command line can say. Each command reads its own part.
struct Arguments {
  std::filesystem::path file;
  /// That file, if it is one of PyTorch's exported programs.
  SourcePtr program;
  std::filesystem::path output;
  bool json = false;

  // Compiling.
  std::optional<std::string> target;
  std::optional<std::string> precision;
  std::vector<std::string> shapes;
  std::vector<std::string> dims;
  std::vector<std::string> values;
  std::vector<std::string> separate;
  std::vector<std::string> override;
  std::optional<uint64_t> seed;
  std::vector<std::string> state;
  std::vector<std::string> last_position;
  std::filesystem::path tuning;
  std::string emit;

  // Running.
  std::vector<std::string> inputs;
  int threads = 0;
  std::optional<int> runs;
  std::optional<double> tolerance;
  std::string reference = "cpu";

  // Profiling.
  bool by_launch = false;
  bool all_kernels = false;
  bool roofs = false;
  std::filesystem::path html;
  std::filesystem::path trace;
  std::filesystem::path measured;

  // Tuning.
  std::filesystem::path database;
  std::vector<std::string> other_databases;
  std::string budget = "60s";
  std::optional<std::string> time_limit;
  std::optional<std::string> ray;

  // Loop passes.
  std::vector<std::string> passes;
  bool list_passes = false;
};

// Each returns what it has to print, so that a command that fails prints nothing but its error.
std::string compile_command(const Arguments& arguments);
std::string run_command(const Arguments& arguments);
std::string bench_command(const Arguments& arguments);
std::string profile_command(const Arguments& arguments);
std::string check_command(const Arguments& arguments);
std::string pack_command(const Arguments& arguments);
std::string inspect_command(const Arguments& arguments);
std::string tune_command(const Arguments& arguments);
std::string merge_command(const Arguments& arguments);
std::string devices_command(const Arguments& arguments);
std::string opt_command(const Arguments& arguments);

}  // namespace kiln::cli
