#include "graph/groups/group.h"

#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln {

std::vector<Buffer> Group::inputs() const {
  std::vector<Buffer> own;
  std::vector<Buffer> outside;
  for (const Stage& stage : stages) {
    for (const Buffer& input : stage.inputs()) {
      if (!contains(own, input)) append_unique(outside, input);
    }
    append(own, stage.outputs);
  }
  return outside;
}

void Group::map_buffers(FunctionRef<Buffer(const Buffer&)> replacement) {
  for (Stage& stage : stages) stage.map_buffers(replacement);
  results = map(results, replacement);
}

bool is_anchor(const Stage& stage) {
  const Pattern pattern = pattern_of(stage);
  return pattern == Pattern::Contraction || pattern == Pattern::Window;
}

}  // namespace kiln
