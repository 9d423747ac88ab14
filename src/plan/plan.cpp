// From groups to kernels and their calls. Each group gets plain sizes, is split into variants by size, and
// becomes a loop-IR function for each. Functions with the same structure are one kernel, which is compiled
// once.

#include "plan/plan.h"

#include <cctype>
#include <map>
#include <unordered_map>

#include "compute/loop_nests.h"
#include "compute/pattern.h"
#include "graph/attention/attend_in_blocks.h"
#include "ir/printer.h"
#include "plan/plain_sizes.h"
#include "plan/variants.h"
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
    if (stage.is_reduction() && std::ranges::any_of(stages, falls_back)) continue;
    const bool computes = stage.is_map() && !is_padding(stage) && cost_of(stage.value()) > 0;
    const int64_t per_point = (computes || stage.is_reduction() ? 1 : 0) + (match_contraction(stage) ? 1 : 0);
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
  name += "_" + group.stages.back().output().name();
  return as_symbol(name);
}

/// A trace names loops, so an axis that shares its name with one of another stage is named after its own.
std::vector<Stage> with_distinct_axes(std::vector<Stage> stages) {
  std::map<std::string, int> uses;
  for (const Stage& stage : stages) {
    for (const Axis& axis : stage.all_axes()) ++uses[name_of(axis.var)];
  }
  for (Stage& stage : stages) {
    if (match_contraction(stage)) continue;
    stage.for_each_axis([&](Axis& axis) {
      const std::string& name = name_of(axis.var);
      if (uses.at(name) > 1) axis.var = renamed(axis.var, stage.output().name() + "_" + name);
    });
  }
  return stages;
}

PlainGroup with_plain_sizes(const Group& group, const TargetInfo& target) {
  PlainGroup plain{group};
  // A GPU reads up to eight elements at once, if it knows them to be aligned.
  name_offsets(plain, target.is_gpu ? 8 : 1);
  if (std::ranges::none_of(group.stages, &Stage::is_symbolic)) return plain;
  // An image is laid out by the dimensions that its tensor has in the graph.
  if (!target.has_images) join_open_axes(plain);
  name_formulas(plain);
  return plain;
}

/// This comes after the variants are made, since attention with one query has a form of its own. So `--emit
/// ir` shows the blocks, and `--emit graph` does not.
void take_keys_in_blocks(PlainGroup& plain, const TargetInfo& target) {
  const auto name_size = [&](std::string name, const Expr& size, int64_t most) {
    return is_const(size) ? size : plain.name(std::move(name), size, {0, most});
  };
  attend_in_blocks(plain.group, target, name_size);
}

std::string declaration(const Buffer& buffer) {
  return fmt::format("{}: {}{}{}{}", quote_name(buffer.name()), to_string(buffer.dtype()),
                     to_string(buffer.shape()), is_texture(buffer) ? " " : "",
                     is_texture(buffer) ? to_string(buffer->scope) : "");
}

}  // namespace

Plan make_plan(Graph graph, FunctionRef<std::vector<Group>(Graph&)> optimize, const TargetInfo& target) {
  Plan plan{graph.inputs, graph.outputs, graph.requirements, graph.random_key, graph.defaults, graph.states};
  std::erase_if(plan.inputs,
                [&](const Port& input) { return contains(map(plan.states, &State::stored), input.buffer); });
  Unnested unnested = unnest(std::move(graph), [&](Graph& part) {
    for (const Port& port : concatenated(part.inputs, part.outputs)) plan.pinned.insert(port.buffer);
    plan.pinned.insert(part.operands.begin(), part.operands.end());
    return optimize(part);
  });
  plan.markers = std::move(unnested.markers);
  plan.storage = std::move(unnested.storage);
  plan.constants = std::move(unnested.constants);
  std::unordered_map<std::string, size_t> kernels;
  for (auto& [group, allocations] : unnested.work) {
    check_in();
    Call call{.inputs = group.inputs(),
              .outputs = group.results,
              .allocations = allocations,
              .flops = flops_of(group.stages)};
    for (auto& [condition, plain] : variants_of(with_plain_sizes(group, target), target)) {
      // The parameters stay in the order that the call has.
      const std::vector<Buffer> inputs = plain.group.inputs();
      take_keys_in_blocks(plain, target);
      const std::string name = kernel_name(kernels.size(), group);
      const Function function =
          to_function(name, with_distinct_axes(plain.group.stages), inputs, plain.group.results);
      const std::vector<Expr> dims = dims_of(function);
      const auto [entry, is_new] = kernels.try_emplace(structural_key(function), kernels.size());
      if (is_new) plan.kernels.push_back({Schedule(ScheduleState(function)), name, dims});
      call.dispatches.push_back({entry->second, substitute(dims, plain.values), condition});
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
  const Call call{.dispatches = {{0, dims_of(function)}},
                  .inputs = function.inputs,
                  .outputs = function.outputs,
                  .allocations = function.outputs,
                  .origins = {function.name},
                  .flops = flops_of(group.stages),
                  .group = group};
  return {.inputs = ports_of(function.inputs),
          .outputs = ports_of(function.outputs),
          .kernels = {{schedule, as_symbol("k0_" + function.name), dims_of(function),
                       schedule.state().has_steps()}},
          .calls = {call},
          .pinned = {parameters.begin(), parameters.end()}};
}

std::string to_string(const Plan& plan) {
  std::string text;
  for (const Port& input : plan.inputs) text += fmt::format("input {}\n", declaration(input.buffer));
  for (const State& state : plan.states) text += fmt::format("state {}\n", declaration(state.stored));
  const auto print_markers = [&](size_t position) {
    for (const Marker& marker : plan.markers) {
      if (marker.position == position) text += fmt::format("\n{}\n", to_string(marker));
    }
  };
  for (size_t i = 0; i < plan.calls.size(); ++i) {
    print_markers(i);
    const Call& call = plan.calls[i];
    std::string kernel = call.dispatches.empty() ? "nothing" : "";
    for (const Dispatch& dispatch : call.dispatches) {
      kernel += plan.kernels[dispatch.kernel].name;
      if (&dispatch != &call.dispatches.back()) {
        kernel += fmt::format(" if {}, else ", to_string(dispatch.condition));
      }
    }
    const auto images = map(filter(call.outputs, is_texture), declaration);
    text += fmt::format("\n{}({}){}{}", kernel, fmt::join(map(call.inputs, declaration), ", "),
                        images.empty() ? "" : " -> ", fmt::join(images, ", "));
    text += fmt::format("  # {}\n", fmt::join(map(call.origins, quote_name), " "));
    for (const Stage& stage : call.group.stages) text += fmt::format("  {}\n", to_string(stage));
    for (const Buffer& result : call.outputs) {
      if (!plan.storage.contains(result)) continue;
      const Strides strides = plan.storage.of(result).strides;
      text += fmt::format("{} lies in {}, from {} by {}\n", quote_name(result.name()),
                          quote_name(plan.storage.owner_of(result).name()), to_string(strides.offset),
                          to_string(strides.steps));
    }
  }
  print_markers(plan.calls.size());
  text += "\n";
  for (const Port& output : plan.outputs) text += fmt::format("output {}\n", declaration(output.buffer));
  return text;
}

}  // namespace kiln
