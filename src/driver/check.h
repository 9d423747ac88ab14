#pragma once

#include <optional>
#include <string>

#include "kiln/compile.h"

namespace kiln {

/// A value that the compiled code and the interpreter disagree on.
struct Departure {
  std::string node;
  std::string op_type;
  std::string value;
  /// In words.
  std::string difference;
};

/// Runs a model both ways, and if their outputs differ, finds the first node whose value does. Floats may
/// differ by `tolerance` times the largest finite magnitude in their tensor, and nothing else at all.
std::optional<Departure> find_departure(const OnnxSource& source, const CompileOptions& options,
                                        const Feeds& feeds, double tolerance);

}  // namespace kiln
