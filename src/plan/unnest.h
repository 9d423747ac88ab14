#pragma once

#include <set>
#include <variant>
#include <vector>

#include "graph/control.h"
#include "graph/groups/group.h"

namespace kiln {

/// Begins the body of a loop, or without a counter that of a branch.
struct BodyStart {
  Expr condition;
  Expr counter;
};
struct BodyEnd {};

/// Something that the host does before the group at `position`.
struct Marker {
  size_t position;
  std::variant<Requirement, SizeRead, StateUpdate, BodyStart, BodyEnd> action;
};

/// A group, and the tensors that need memory before it runs: the bases of its results that nothing in its
/// graph has written yet.
struct Work {
  Group group;
  std::vector<Buffer> allocations;
};

struct Unnested {
  std::vector<Work> work;
  std::vector<Marker> markers;
  BufferMap<Array> constants;
  StorageTable storage;
};

/// Lays the groups of a graph, and of all that are nested in it, end to end. `optimize` takes one graph
/// through the passes, and fuses it. The outermost graph's own requirements are left to the caller.
Unnested unnest(Graph graph, FunctionRef<std::vector<Group>(Graph&)> optimize);

/// A marker as a line of `--emit graph`.
std::string to_string(const Marker& marker);

}  // namespace kiln
