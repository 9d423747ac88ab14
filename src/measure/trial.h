#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace kiln::measure {

struct Trial {
  /// As `kiln pack` wrote it.
  std::filesystem::path folder;
  /// If it is not empty, a .kiln file to use in place of the folder's own.
  std::filesystem::path model;
  std::optional<double> tolerance;
  std::optional<int> runs;
  int threads = 0;
};

/// Checks the model against the saved results, times it, and returns the measurement as JSON. Throws if the
/// results differ.
std::string run_trial(const Trial& trial);

}  // namespace kiln::measure
