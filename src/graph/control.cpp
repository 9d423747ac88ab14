#include "graph/control.h"

#include "support/containers.h"

namespace kiln {
namespace {

struct Traffic {
  std::vector<Buffer> read;
  BufferSet written;

  void add(const std::vector<HostStep>& steps) {
    for (const HostStep& step : steps) {
      std::visit(Overloaded{[&](const Graph& graph) {
                              for (const Port& input : graph.inputs) append_unique(read, input.buffer);
                              for (const Port& output : graph.outputs) written.insert(output.buffer);
                            },
                            [&](const SizeRead& size) { append_unique(read, size.source); },
                            [](const Requirement&) {}, [](const StateUpdate&) {},
                            [&](const auto& nest) { add(nest.body); }},
                 step.kind());
    }
  }
};

}  // namespace

Stage control_stage(std::vector<HostStep> steps, std::vector<Buffer> outputs) {
  Traffic traffic;
  traffic.add(steps);
  // Every stage has an output, by which passes know it.
  if (outputs.empty()) outputs = {make_buffer("nothing", DType::Bool, to_shape({0}))};
  const auto comes_from_outside = [&](const Buffer& buffer) { return !traffic.written.contains(buffer); };
  return {.outputs = std::move(outputs),
          .body = Stage::Host{std::make_shared<const Control>(Control{std::move(steps)}),
                              filter(traffic.read, comes_from_outside)}};
}

bool uses_dim_since(const Expr& size, int64_t id) {
  return std::ranges::any_of(variables_of(size), [&](const Expr& dim) { return dim->variable().id > id; });
}

}  // namespace kiln
