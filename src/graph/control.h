#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace kiln {

// Control flow, and sizes that depend on data. Both are stages that the host runs, and that passes leave
// alone, so every graph is a straight line to them.

/// Sets a symbolic dimension from an int64 scalar.
struct SizeRead {
  Buffer source;
  Expr dim;
};

/// `runtime::Update`, for the state that is stored in `state`.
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

/// Of a host stage.
inline const std::vector<HostStep>& steps_of(const Stage& stage) {
  return std::get<Stage::Host>(stage.body).control->steps;
}

/// Whether it uses a dimension that was made after the identity `id` was drawn.
bool uses_dim_since(const Expr& size, int64_t id);

}  // namespace kiln
