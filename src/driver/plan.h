#pragma once

#include <string>
#include <vector>

#include "driver/unnest.h"
#include "kiln/schedule.h"

namespace kiln {

/// One run of a kernel.
struct Call {
  size_t kernel = 0;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// In the order of the kernel's own.
  std::vector<Expr> dims;
  std::vector<std::string> origins;
  Expr flops;
};

/// A model cut into kernels, which may not be scheduled yet.
struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;
  BufferMap<Array> constants;
  /// No two have the same structure. Their names are fit to be symbols.
  std::vector<Schedule> kernels;
  std::vector<Call> calls;
  /// The groups behind the calls, as `--emit graph` prints them.
  std::vector<Group> groups;
  HostFlow flow;
};

/// `optimize` takes a graph through the passes, and fuses it: first this one, and then each nested in it.
Plan make_plan(Graph graph, FunctionRef<std::vector<Group>(Graph&)> optimize);

/// A tensor program is a plan of one call.
Plan make_plan(const Schedule& schedule);

/// The inputs and outputs, and for each call the stages that it computes.
std::string to_string(const Plan& plan);

}  // namespace kiln
