#include "driver/plan.h"

#include <cctype>
#include <map>
#include <unordered_map>

#include "compute/loop_nests.h"
#include "compute/pattern.h"
#include "driver/variants.h"
#include "ir/printer.h"
#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/progress.h"

namespace kiln {
namespace {

Expr flops_of(const std::vector<Stage>& stages) {
  Expr total = 0;
  for (const Stage& stage : stages) {
    // A fallback seldom runs.
    const auto falls_back = [&](const Stage& reader) { return falls_back_on(reader, stage.output()); };
    if (stage.reducer != nullptr && std::ranges::any_of(stages, falls_back)) continue;
    const bool computes = stage.is_map() && !is_padding(stage) && cost_of(stage.values[0]) > 0;
    const int64_t per_point = (computes || stage.reducer != nullptr ? 1 : 0) + (factors_of(stage) ? 1 : 0);
    total = total + element_count(extents_of(stage.all_axes())) * per_point;
  }
  return total;
}

std::string as_symbol(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  return name.substr(0, 48);
}

/// Such as "k3_conv_relu": after its first reduction and its result.
std::string kernel_name(size_t number, const Group& group) {
  const auto reduction = std::ranges::find_if_not(group.stages, &Stage::is_map);
  std::string name = fmt::format("k{}", number);
  if (reduction < group.stages.end() - 1) name += "_" + reduction->output().name();
  name += "_" + group.outputs()[0].name();
  return as_symbol(name);
}

/// A trace names loops, so an axis that shares its name with one of another stage is named after its own.
std::vector<Stage> with_distinct_axes(std::vector<Stage> stages) {
  std::map<std::string, int> uses;
  for (const Stage& stage : stages) {
    for (const Axis& axis : stage.all_axes()) ++uses[name_of(axis.var)];
  }
  for (Stage& stage : stages) {
    if (factors_of(stage)) continue;
    for (auto* axes : {&stage.axes, &stage.reduce_axes}) {
      for (Axis& axis : *axes) {
        const std::string& name = name_of(axis.var);
        if (uses.at(name) > 1) axis.var = renamed(axis.var, stage.output().name() + "_" + name);
      }
    }
  }
  return stages;
}

std::string describe(const Buffer& buffer) {
  return fmt::format("{}: {}{}{}{}", quote_name(buffer.name()), to_string(buffer.dtype()),
                     to_string(buffer.shape()), is_texture(buffer) ? " " : "",
                     is_texture(buffer) ? to_string(buffer->scope) : "");
}

std::vector<Port> ports_of(const std::vector<Buffer>& buffers) {
  return map(buffers, [](const Buffer& buffer) { return Port{buffer.name(), buffer}; });
}

}  // namespace

Plan make_plan(Graph graph, FunctionRef<std::vector<Group>(Graph&)> optimize, const TargetInfo& target) {
  Plan plan{graph.inputs, graph.outputs, graph.requirements};
  Unnested unnested = unnest(std::move(graph), [&](Graph& part) {
    for (const Port& port : concatenated(part.inputs, part.outputs)) plan.pinned.insert(port.buffer);
    plan.pinned.insert(part.operands.begin(), part.operands.end());
    return optimize(part);
  });
  plan.flow = std::move(unnested.flow);
  plan.constants = std::move(unnested.constants);
  std::unordered_map<std::string, size_t> kernels;
  for (Group& group : unnested.groups) {
    check_in();
    Call call{.inputs = group.inputs(), .outputs = group.outputs(), .flops = flops_of(group.stages)};
    for (const Variant& variant : variants_of(group, target)) {
      const std::string name = kernel_name(kernels.size(), group);
      const Function function =
          variant.apply(name, with_distinct_axes(group.stages), call.inputs, call.outputs);
      const auto [entry, is_new] = kernels.try_emplace(structural_key(function), kernels.size());
      if (is_new) plan.kernels.push_back({Schedule(ScheduleState(function)), name, dims_of(function)});
      call.choices.push_back(
          {entry->second, map(dims_of(function), [&](const Expr& dim) { return variant.original_of(dim); }),
           variant.condition});
    }
    for (const Stage& stage : group.stages) {
      for (const std::string& origin : stage.origins) append_unique(call.origins, origin);
    }
    call.group = std::move(group);
    plan.calls.push_back(std::move(call));
  }
  return plan;
}

Plan make_plan(const Schedule& schedule) {
  const Function& function = schedule.state().function();
  Group group;
  for (const Site& site : blocks_in(function.body)) {
    if (const auto stage = as_stage(site.block())) group.stages.push_back(*stage);
  }
  const std::vector<Buffer> parameters = function.parameters();
  const Call call{{{0, dims_of(function)}}, function.inputs,        function.outputs,
                  {function.name},          flops_of(group.stages), group};
  return {.inputs = ports_of(function.inputs),
          .outputs = ports_of(function.outputs),
          .kernels = {{schedule, as_symbol("k0_" + function.name), dims_of(function)}},
          .calls = {call},
          .pinned = {parameters.begin(), parameters.end()}};
}

std::optional<Graph> as_graph(const Schedule& schedule) {
  const Function& function = schedule.state().function();
  Graph graph{ports_of(function.inputs), ports_of(function.outputs)};
  for (const Site& site : blocks_in(function.body)) {
    std::optional<Stage> stage = as_stage(site.block());
    if (!stage) return std::nullopt;
    for (auto* axes : {&stage->axes, &stage->reduce_axes}) {
      for (Axis& axis : *axes) axis.var = renamed(axis.var, loop_name_of({axis.var}));
    }
    stage->origins = {site.block().name};
    graph.stages.push_back(std::move(*stage));
  }
  // No stage of a graph reads its outputs.
  const BufferMap<std::vector<size_t>> readers = find_readers(graph);
  for (Port& output : graph.outputs) {
    if (readers.at(output.buffer).empty()) continue;
    output.buffer = graph.stages.emplace_back(copy_stage(output.buffer, output.name)).output();
  }
  return graph;
}

std::string to_string(const Plan& plan) {
  std::string text;
  for (const Port& input : plan.inputs) text += fmt::format("input {}\n", describe(input.buffer));
  const auto print_markers = [&](size_t position) {
    for (const Marker& marker : plan.flow.markers) {
      if (marker.position == position) text += fmt::format("\n{}\n", to_string(marker));
    }
  };
  for (size_t i = 0; i < plan.calls.size(); ++i) {
    print_markers(i);
    const Call& call = plan.calls[i];
    std::string kernel = call.choices.empty() ? "nothing" : "";
    for (const Choice& choice : call.choices) {
      kernel += plan.kernels[choice.kernel].name;
      if (&choice != &call.choices.back()) {
        kernel += fmt::format(" if {}, else ", to_string(choice.condition));
      }
    }
    const auto images = map(filter(call.outputs, is_texture), describe);
    text += fmt::format("\n{}({}){}{}", kernel, fmt::join(map(call.inputs, describe), ", "),
                        images.empty() ? "" : " -> ", fmt::join(images, ", "));
    text += fmt::format("  # {}\n", fmt::join(map(call.origins, quote_name), " "));
    for (const Stage& stage : call.group.stages) text += fmt::format("  {}\n", to_string(stage));
  }
  print_markers(plan.calls.size());
  text += "\n";
  for (const Port& output : plan.outputs) text += fmt::format("output {}\n", describe(output.buffer));
  return text;
}

}  // namespace kiln
