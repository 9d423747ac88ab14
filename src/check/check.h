#pragma once

#include <optional>
#include <string>

#include "frontend/source.h"
#include "support/compare.h"

namespace kiln {

/// A value that the compiled code and the interpreter disagree on.
struct Departure {
  std::string node;
  std::string op_type;
  std::string value;
  /// In words.
  std::string difference;
};

/// The tolerance for `compare` that suits a model's types.
double usual_tolerance(const Model& model, Precision precision);

/// The same for `find_departure`, which cannot follow flipped roundings inside a branch or a loop.
double usual_tolerance(const Source& source, const Model& model, const CompileOptions& options);

/// Runs a model as its front end gives it, before any pass, in the interpreter. The outputs are in graph
/// order.
std::vector<Array> interpret(const Source& source, Feeds feeds, CompileOptions options = {});

/// Runs a model both ways, and if their outputs differ, finds the first node whose value does.
std::optional<Departure> find_departure(const Source& source, const CompileOptions& options,
                                        const Feeds& feeds, double tolerance);

}  // namespace kiln
