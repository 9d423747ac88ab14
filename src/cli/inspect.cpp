#include "cli/commands.h"
#include "cli/json.h"
#include "cli/kernels.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "support/containers.h"

namespace kiln::cli {
namespace {

Json port_to_json(const PortInfo& port) {
  const auto shape = map(port.shape, [](const PortExtent& extent) {
    return std::visit([](const auto& size) { return Json(size); }, extent);
  });
  return {{"name", port.name}, {"dtype", to_string(port.dtype)}, {"shape", shape}};
}

std::string text_report(const Model& model) {
  const MemoryInfo memory = model.memory();
  Table facts("<<");
  facts.add_row({"target", model.target()});
  for (const PortInfo& input : model.inputs()) facts.add_row({"input", to_string(input)});
  for (const PortInfo& output : model.outputs()) facts.add_row({"output", to_string(output)});
  for (const auto& [name, min, max] : model.dims()) {
    facts.add_row({"dim", fmt::format("{}: {}..{}", name, min, max)});
  }
  facts.add_row({"code", format_bytes(memory.code_bytes)});
  facts.add_row({"weights", format_bytes(memory.weight_bytes)});
  facts.add_row({"arena", memory.arena_bytes ? format_bytes(*memory.arena_bytes) : "depends on the dims"});

  Table kernels("<><<");
  kernels.add_row({"kernel", "launches", "rules", "nodes"});
  for (const auto& [info, launches] : group_by_kernel(model)) {
    kernels.add_row({info.kernel, std::to_string(launches.size()),
                     fmt::format("{}", fmt::join(info.rules, "+")), abridge(info.nodes)});
  }
  return facts.to_string() + '\n' + kernels.to_string();
}

std::string json_report(const Model& model) {
  const MemoryInfo memory = model.memory();
  const auto dims = map(model.dims(), [](const DimInfo& dim) {
    return Json{{"name", dim.name}, {"min", dim.min}, {"max", dim.max}};
  });
  const auto kernels = map(group_by_kernel(model), [](const LaunchGroup& group) {
    return Json{{"name", group.info.kernel},
                {"launches", group.launches.size()},
                {"rules", group.info.rules},
                {"nodes", group.info.nodes}};
  });
  return to_text({{"target", model.target()},
                  {"inputs", map(model.inputs(), port_to_json)},
                  {"outputs", map(model.outputs(), port_to_json)},
                  {"dims", dims},
                  {"code_bytes", memory.code_bytes},
                  {"weight_bytes", memory.weight_bytes},
                  {"arena_bytes", memory.arena_bytes ? Json(*memory.arena_bytes) : Json()},
                  {"kernels", kernels}});
}

}  // namespace

std::string inspect_command(const Arguments& arguments) {
  reject_sizes_if_compiled(arguments);
  const Model model = open_model(arguments);
  return arguments.json ? json_report(model) : text_report(model);
}

}  // namespace kiln::cli
