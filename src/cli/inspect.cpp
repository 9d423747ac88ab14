#include "cli/commands.h"
#include "cli/kernels.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "onnx/source.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/json.h"

namespace kiln::cli {
namespace {

Json port_to_json(const PortInfo& port) {
  const auto shape = map(port.shape, [](const PortExtent& extent) {
    return std::visit([](const auto& size) { return Json(size); }, extent);
  });
  return {{"name", port.name}, {"dtype", to_string(port.dtype)}, {"shape", shape}};
}

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json state_to_json(const StateInfo& state) {
  return {{"input", port_to_json(state.input)}, {"output", state.output}, {"axis", or_null(state.axis)}};
}

Json launch_to_json(const LaunchInfo& launch) {
  static constexpr std::array kRoles = {"input", "output", "weight", "activation", "state"};
  const auto arguments = map(launch.arguments, [](const ArgumentInfo& argument) {
    return Json{{"tensor", argument.tensor},
                {"role", kRoles.at(static_cast<size_t>(argument.role))},
                {"is_image", argument.is_image}};
  });
  return {{"kernel", launch.kernel},        {"nodes", launch.nodes},
          {"arguments", arguments},         {"grid", or_null(launch.grid)},
          {"group", or_null(launch.group)}, {"shared_bytes", launch.shared_bytes}};
}

std::string format_memory(std::optional<int64_t> bytes) {
  return bytes ? format_bytes(*bytes) : "depends on the dims";
}

std::string format_sides(const std::optional<std::array<int64_t, 3>>& sides) {
  return sides ? fmt::format("{}", fmt::join(*sides, "x")) : "varies";
}

/// A GPU kernel shows its first launch.
Table kernel_table(const Model& model) {
  const std::vector<LaunchGroup> groups = group_by_kernel(list_launches(model));
  const bool on_gpu = !groups.empty() && groups[0].info.group;
  Table table(on_gpu ? "<>>>><<<<" : "<><<<");
  const auto add_row = [&](std::vector<std::string> cells, const std::vector<std::string>& gpu_cells) {
    if (on_gpu) cells.insert(cells.begin() + 2, gpu_cells.begin(), gpu_cells.end());
    table.add_row(cells);
  };
  add_row({"kernel", "launches", "factors", "rules", "nodes"}, {"grid", "group", "shared", "arguments"});
  for (const auto& [info, launches] : groups) {
    const auto storage =
        map(info.arguments, [](const ArgumentInfo& argument) { return argument.is_image ? "img" : "buf"; });
    add_row({info.kernel, std::to_string(launches.size()), factors_of(info),
             fmt::format("{}", fmt::join(info.rules, "+")), abridge(info.nodes)},
            {format_sides(info.grid), format_sides(info.group), format_bytes(info.shared_bytes),
             fmt::format("{}", fmt::join(storage, ","))});
  }
  return table;
}

std::string text_report(const Model& model) {
  const MemoryInfo memory = model.memory();
  Table facts("<<");
  facts.add_row({"target", model.target()});
  for (const PortInfo& input : model.inputs()) facts.add_row({"input", to_string(input)});
  for (const PortInfo& output : model.outputs()) facts.add_row({"output", to_string(output)});
  for (const StateInfo& state : model.state()) facts.add_row({"state", to_string(state)});
  for (const auto& [name, min, max] : model.dims()) {
    facts.add_row({"dim", fmt::format("{}: {}..{}", name, min, max)});
  }
  facts.add_row({"code", format_bytes(memory.code_bytes)});
  facts.add_row({"weights", format_bytes(memory.weight_bytes)});
  facts.add_row({"arena", format_memory(memory.arena_bytes)});
  if (memory.image_bytes != 0) facts.add_row({"images", format_memory(memory.image_bytes)});
  return facts.to_string() + '\n' + kernel_table(model).to_string();
}

std::string json_report(const Model& model) {
  const MemoryInfo memory = model.memory();
  const auto dims = map(model.dims(), [](const DimInfo& dim) {
    return Json{{"name", dim.name}, {"min", dim.min}, {"max", dim.max}};
  });
  const auto kernels = map(group_by_kernel(list_launches(model)), [](const LaunchGroup& group) {
    return Json{{"name", group.info.kernel},
                {"launches", group.launches.size()},
                {"factor_type", group.info.factor_type},
                {"rules", group.info.rules},
                {"nodes", group.info.nodes}};
  });
  return to_text({{"target", model.target()},
                  {"inputs", map(model.inputs(), port_to_json)},
                  {"outputs", map(model.outputs(), port_to_json)},
                  {"state", map(model.state(), state_to_json)},
                  {"dims", dims},
                  {"code_bytes", memory.code_bytes},
                  {"weight_bytes", memory.weight_bytes},
                  {"arena_bytes", or_null(memory.arena_bytes)},
                  {"image_bytes", or_null(memory.image_bytes)},
                  {"kernels", kernels},
                  {"launches", map(model.launches(), launch_to_json)}});
}

void reject_unsupported_nodes(const Arguments& arguments) {
  const auto faults = onnx::find_unsupported(arguments.file, parse_compile_options(arguments));
  if (faults.empty()) return;
  fail<UnsupportedError>("{}: Kiln cannot compile these:\n  {}", arguments.file.string(),
                         fmt::join(faults, "\n  "));
}

}  // namespace

std::string inspect_command(const Arguments& arguments) {
  reject_sizes_if_compiled(arguments);
  if (!is_compiled(arguments.file) && !arguments.program) reject_unsupported_nodes(arguments);
  const Model model = open_model(arguments);
  return arguments.json ? json_report(model) : text_report(model);
}

}  // namespace kiln::cli
