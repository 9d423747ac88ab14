#pragma once

#include <string>
#include <vector>

#include "driver/unnest.h"
#include "kiln/compile.h"

namespace kiln {

/// A function that is compiled once, however many calls it serves. On a GPU it may take several launches.
struct Kernel {
  Schedule schedule;
  /// Fit to be a symbol.
  std::string name;
  /// In the order in which it is passed them.
  std::vector<Expr> dims;

  // Once it has been scheduled.
  /// What tuning records know it by. It is empty where there are none.
  std::string key;
  std::vector<std::string> rules;
  Function function;
};

/// The kernel that a call runs where `condition` holds, and what it passes for that kernel's dimensions.
struct Choice {
  size_t kernel = 0;
  std::vector<Expr> dims;
  Expr condition = true;
};

/// The computation of one group.
struct Call {
  std::vector<Choice> choices;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::vector<std::string> origins;
  Expr flops;
  Group group;
};

/// A model cut into kernels, which may not be scheduled yet.
struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;
  BufferMap<Array> constants;
  /// No two have the same structure.
  std::vector<Kernel> kernels;
  std::vector<Call> calls;
  HostFlow flow;
  /// What passes into or out of a graph, and so must stay a plain buffer.
  BufferSet pinned;
};

/// `optimize` takes a graph through the passes, and fuses it: first this one, and then each nested in it.
Plan make_plan(Graph graph, FunctionRef<std::vector<Group>(Graph&)> optimize, const TargetInfo& target);

/// A tensor program is a plan of one call.
Plan make_plan(const Schedule& schedule);

/// A tensor program that no step has touched, if each of its blocks is a plain definition.
std::optional<Graph> as_graph(const Schedule& schedule);

/// The inputs and outputs, and for each call the stages that it computes.
std::string to_string(const Plan& plan);

}  // namespace kiln
