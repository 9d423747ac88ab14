#pragma once

#include <string>
#include <vector>

#include "kiln/compile.h"
#include "plan/unnest.h"

namespace kiln {

/// A function that is compiled once, however many calls it serves. On a GPU it may take several launches.
struct Kernel {
  Schedule schedule;
  /// It has only letters, digits and underscores, so that it can be a symbol.
  std::string name;
  /// Its dimensions, in the order in which they are passed.
  std::vector<Expr> dims;

  /// Its author has scheduled it, so it is compiled as it stands.
  bool is_manual = false;

  // Once it has been scheduled.
  /// What tuning records know it by. It is empty where there are none.
  std::string key;
  std::vector<std::string> rules;
  Function function;
};

/// The kernel that a call runs where `condition` holds, and what it passes for that kernel's dimensions.
struct Dispatch {
  size_t kernel = 0;
  std::vector<Expr> dims;
  Expr condition = true;
};

/// The computation of one group.
struct Call {
  std::vector<Dispatch> dispatches;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// The tensors to allocate before it runs. An output that lies in another tensor's memory is listed as that
  /// tensor.
  std::vector<Buffer> allocations;
  std::vector<std::string> origins;
  Expr flops;
  Group group;
};

/// A model cut into kernels, which may not be scheduled yet.
struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;
  /// As in the graph.
  Expr random_key;
  std::vector<std::string> defaults;
  /// They are not among the inputs.
  std::vector<State> states;
  BufferMap<Array> constants;
  /// No two have the same structure.
  std::vector<Kernel> kernels;
  std::vector<Call> calls;
  /// What the host does between the calls.
  std::vector<Marker> markers;
  StorageTable storage;
  /// What passes into or out of a graph, and so must stay a plain buffer.
  BufferSet pinned;
};

/// `optimize` takes a graph through the passes, and fuses it: first this one, and then each nested in it.
Plan make_plan(Graph graph, FunctionRef<std::vector<Group>(Graph&)> optimize, const TargetInfo& target);

/// A program that is one kernel is a plan of one call.
Plan make_plan(const Schedule& schedule);

/// The inputs and outputs, and for each call the stages that it computes.
std::string to_string(const Plan& plan);

}  // namespace kiln
