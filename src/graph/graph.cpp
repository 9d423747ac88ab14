#include "graph/graph.h"

#include "ir/printer.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {

std::vector<Port> ports_of(const std::vector<Buffer>& buffers) {
  return map(buffers, [](const Buffer& buffer) { return Port{buffer.name(), buffer}; });
}

bool Graph::is_read_outside(const Buffer& buffer) const {
  return std::ranges::find(outputs, buffer, &Port::buffer) != outputs.end() || contains(operands, buffer);
}

BufferMap<std::vector<size_t>> find_readers(const std::vector<Stage>& stages) {
  BufferMap<std::vector<size_t>> readers;
  for (size_t i = 0; i < stages.size(); ++i) {
    for (const Buffer& output : stages[i].outputs) readers[output];
    for (const Buffer& input : stages[i].inputs()) readers[input].push_back(i);
  }
  return readers;
}

BufferMap<size_t> find_writers(const std::vector<Stage>& stages) {
  BufferMap<size_t> writers;
  for (size_t i = 0; i < stages.size(); ++i) {
    for (const Buffer& output : stages[i].outputs) writers.emplace(output, i);
  }
  return writers;
}

BufferSet find_foldable(const Graph& graph) {
  BufferSet foldable;
  for (const auto& [buffer, data] : graph.constants) foldable.insert(buffer);
  if (!graph.folds) return foldable;
  for (const Stage& stage : graph.stages) {
    const bool reads_constants =
        std::ranges::all_of(stage.inputs(), [&](const Buffer& input) { return foldable.contains(input); });
    if (reads_constants && !stage.is_host() && !graph.is_read_outside(stage.output()) &&
        !stage.is_symbolic()) {
      foldable.insert(stage.outputs.begin(), stage.outputs.end());
    }
  }
  return foldable;
}

void remove_dead_stages(Graph& graph) {
  BufferSet needed;
  for (const Port& output : graph.outputs) needed.insert(output.buffer);
  std::vector<Stage> live;
  for (size_t i = graph.stages.size(); i-- > 0;) {
    Stage& stage = graph.stages[i];
    const auto is_needed = [&](const Buffer& output) { return needed.contains(output); };
    if (!stage.is_host() && std::ranges::none_of(stage.outputs, is_needed)) continue;
    for (const Buffer& input : stage.inputs()) needed.insert(input);
    live.push_back(std::move(stage));
  }
  graph.stages.assign(std::make_move_iterator(live.rbegin()), std::make_move_iterator(live.rend()));
  std::erase_if(graph.constants, [&](const auto& entry) { return !needed.contains(entry.first); });
}

std::string to_string(const Stage& stage) {
  const auto declare = [](const std::vector<Axis>& axes) {
    const auto one = [](const Axis& axis) {
      return fmt::format("{}: {}", to_string(axis.var), to_string(axis.extent));
    };
    return fmt::format("{}", fmt::join(map(axes, one), ", "));
  };
  const auto names = map(stage.outputs, [](const Buffer& output) { return quote_name(output.name()); });
  const std::string head = fmt::format("{}[{}]", fmt::join(names, ", "), declare(stage.axes));
  if (stage.is_host()) return head + " from the host";
  if (const auto* procedure = std::get_if<Stage::Procedure>(&stage.body)) {
    return fmt::format("{} {{\n{}}}", head, to_string(procedure->statement));
  }
  const auto values = map(stage.values(), [](const Expr& value) { return to_string(value); });
  if (stage.is_map()) return fmt::format("{} = {}", head, values[0]);
  return fmt::format("{} = {}[{}]({})", head, stage.reduction().reducer->name(), declare(stage.reduce_axes()),
                     fmt::join(values, ", "));
}

}  // namespace kiln
