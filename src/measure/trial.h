#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace kiln::measure {

struct Trial {
  /// As `kiln pack` wrote it.
  std::filesystem::path folder;
  /// In place of the folder's own.
  std::filesystem::path model;
  std::optional<double> tolerance;
  std::optional<int> runs;
  int threads = 0;
};

/// Holds the model to the saved results, times it, and returns the measurement as JSON. Throws if they
/// differ.
std::string run_trial(const Trial& trial);

}  // namespace kiln::measure
