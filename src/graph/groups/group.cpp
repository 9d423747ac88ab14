#include "graph/groups/group.h"

#include "arith/analyzer.h"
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

void Group::map_sizes(ExprRewrite replacement) {
  Analyzer analyzer;
  const auto resize = [&](const Expr& size) { return analyzer.simplify(replacement(size)); };
  for (Stage& stage : stages) {
    stage.for_each_axis([&](Axis& axis) { axis.extent = resize(axis.extent); });
    stage.map_exprs(replacement);
  }
  BufferMap<Buffer> resized;
  map_buffers([&](const Buffer& buffer) {
    const auto [entry, is_new] = resized.try_emplace(buffer);
    if (!is_new) return entry->second;
    return entry->second = edited(buffer, [&](TensorNode& node) {
             node.shape = map(node.shape, resize);
             if (node.strides)
               node.strides = {resize(node.strides->offset), map(node.strides->steps, resize)};
           });
  });
}

bool is_anchor(const Stage& stage) {
  const Pattern pattern = pattern_of(stage);
  return pattern == Pattern::Contraction || pattern == Pattern::Window;
}

bool reads_in_place(const Stage& stage, const Buffer& tensor) {
  Analyzer analyzer(stage.axes);
  return std::ranges::all_of(stage.loads(), [&](const Expr& load) {
    return load->buffer() != tensor ||
           (equal(tensor.shape(), stage.output().shape()) &&
            equal(analyzer.simplify(load->operands), analyzer.simplify(vars_of(stage.axes))));
  });
}

}  // namespace kiln
