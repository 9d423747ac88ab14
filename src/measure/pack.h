// The folder that `kiln pack` writes and `kiln-measure` reads. It holds .npy files and no .npz, since reading
// that takes a library which phones lack.
#pragma once

#include <filesystem>
#include <vector>

#include "kiln/model.h"

namespace kiln::measure {

inline constexpr const char* kPackedModel = "model.kiln";

/// Inputs, and what a model should make of them.
struct SavedResults {
  Feeds inputs;
  Feeds outputs;
  /// As for `compare`.
  double tolerance = 0;
};

/// The files that `write_pack` would write.
std::vector<std::filesystem::path> files_of_pack(const std::filesystem::path& folder,
                                                 const SavedResults& results);

/// Makes the folder if it is missing.
void write_pack(const std::filesystem::path& folder, const Model& model, const SavedResults& results);

SavedResults read_results(const std::filesystem::path& folder);

/// A line for each of the model's outputs that is not as saved. A NaN never is.
std::vector<std::string> find_mismatches(const Model& model, const std::vector<Array>& outputs,
                                         const SavedResults& saved);

}  // namespace kiln::measure
