#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace kiln {

// To the passes, every graph is a straight line. An If, a Loop or the reading of a size is one host stage,
// which they leave alone, and which holds a short program of the steps below. A nested graph goes through the
// same passes as the outer one.
//
// A size that comes from data is then a dimension like any other, to operators, rules and kernels alike. The
// host reads device memory only through `SizeRead`, so the same program runs on every target.

/// Sets a symbolic dimension from an int64 scalar.
struct SizeRead {
  Buffer source;
  Expr dim;
};

/// Readies a state's memory to be written. It becomes a `runtime::Update`, which describes the fields.
struct StateUpdate {
  Buffer state;
  Buffer spare;
  Shape shape;
  Expr first_row;
  Expr end_row;
};

struct HostStep;

struct Branch {
  Expr condition;
  std::vector<HostStep> body;
};

/// Runs its body while the condition holds. `counter` is a dimension that counts from 0, and afterwards holds
/// the number of trips.
struct Repeat {
  Expr counter;
  Expr condition;
  std::vector<HostStep> body;
};

/// Conditions are expressions over dimensions. The ports of a graph are the very buffers that others read and
/// write, although each graph may give them a shape of its own.
struct HostStep : std::variant<Graph, SizeRead, Requirement, Branch, Repeat, StateUpdate> {
  using variant::variant;
  const variant& kind() const { return *this; }
};

struct Control {
  std::vector<HostStep> steps;
};

/// The stage that runs the steps. Later stages may read `outputs`, and use the dimensions that it sets.
Stage control_stage(std::vector<HostStep> steps, std::vector<Buffer> outputs);

/// The steps of a host stage.
inline const std::vector<HostStep>& steps_of(const Stage& stage) {
  return std::get<Stage::Host>(stage.body).control->steps;
}

/// Whether `size` uses a dimension that is younger than `id`. Identities rise in order of creation.
bool uses_dim_since(const Expr& size, int64_t id);

}  // namespace kiln
