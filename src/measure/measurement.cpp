#include "measure/measurement.h"

#include "runtime/encoding.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/digest.h"
#include "support/error.h"
#include "support/json.h"
#include "support/os/input_file.h"

namespace kiln::measure {
namespace {

constexpr int kVersion = 1;

/// A hash of the program and its code. The weights are left out, since their values do not affect the times.
std::string identity_of(const Model& model) {
  const runtime::Program& program = model.program();
  return digest(bytes_of(digest(runtime::encode(program)) + digest(bytes_of(program.code))));
}

Json launches_of(const KernelTimes& times, const Model& model) {
  Json launches = Json::array();
  for (const LaunchInfo& launch : model.launches()) {
    const LaunchCost& cost = times.costs[launches.size()];
    Json entry = {{"kernel", launch.kernel},
                  {"seconds", cost.seconds},
                  {"flops", cost.flops},
                  {"bytes_moved", cost.bytes_moved}};
    if (const auto ran = times.shapes.find(launches.size()); ran != times.shapes.end()) {
      entry.update({{"reads", ran->second.reads}, {"writes", ran->second.writes}});
    }
    launches.push_back(entry);
  }
  return launches;
}

Json to_json(const Recording& run) {
  const auto events = map(run.events, [&](const Event& event) {
    return Json{{"launch", event.launch}, {"start", event.start - run.start}, {"seconds", event.seconds}};
  });
  return {
      {"seconds", run.seconds}, {"events", events}, {"sizes", run.sizes}, {"allocations", run.allocations}};
}

Recording to_recording(const Json& json) {
  Recording run{
      .seconds = json.at("seconds"), .sizes = json.at("sizes"), .allocations = json.at("allocations")};
  for (const Json& event : json.at("events")) {
    run.events.push_back({event.at("launch"), event.at("start"), event.at("seconds")});
  }
  return run;
}

Measurement to_measurement(const Json& json) {
  Measurement result{
      .device = json.at("device"),
      .threads = json.at("threads"),
      .input_shapes = json.at("inputs"),
      .tolerance = json.at("tolerance"),
      .load_seconds = json.at("load_seconds"),
      .runs = json.at("runs"),
      .kernels = {.runs = json.at("profiled_runs"), .last_runs = {to_recording(json.at("last_run"))}}};
  for (const auto& [name, percent] : kStatistics)
    result.latency.emplace_back(name, json.at("seconds").at(name));
  for (const Json& launch : json.at("launches")) {
    if (launch.contains("reads")) {
      result.kernels.shapes[result.kernels.costs.size()] = {launch.at("reads"), launch.at("writes")};
    }
    result.kernels.costs.push_back({launch.at("seconds"), launch.at("flops"), launch.at("bytes_moved")});
  }
  return result;
}

/// Reports use the file's numbers as indices into the model's lists, so those must be in range.
bool suits(const Measurement& measurement, const Model& model) {
  const size_t launches = model.launches().size();
  const Recording& run = measurement.kernels.last_runs.back();
  const auto has_shape = [&](const PortInfo& input) { return measurement.input_shapes.contains(input.name); };
  return measurement.kernels.runs > 0 && measurement.kernels.costs.size() == launches &&
         run.sizes.size() == model.program().sizes.size() && std::ranges::all_of(model.inputs(), has_shape) &&
         std::ranges::all_of(run.events, [&](const Event& event) {
           return measurement.kernels.shapes.contains(event.launch);
         });
}

}  // namespace

std::string to_json(const Measurement& measurement, const Model& model) {
  return to_text({{"version", kVersion},
                  {"model", identity_of(model)},
                  {"target", model.target()},
                  {"device", measurement.device},
                  {"threads", measurement.threads},
                  {"inputs", measurement.input_shapes},
                  {"tolerance", measurement.tolerance},
                  {"load_seconds", measurement.load_seconds},
                  {"runs", measurement.runs},
                  {"seconds", Json::object_t(measurement.latency.begin(), measurement.latency.end())},
                  {"profiled_runs", measurement.kernels.runs},
                  {"launches", launches_of(measurement.kernels, model)},
                  {"last_run", to_json(measurement.kernels.last_runs.back())}});
}

Measurement read_measurement(const std::filesystem::path& path, const Model& model) {
  const Array text = read_file(path);
  try {
    const Json json = Json::parse(text_of(bytes_of(text)));
    if (json.at("version") != kVersion) {
      fail("{}: it is in version {} of the format, and this release reads version {}", path.string(),
           json.at("version").dump(), kVersion);
    }
    if (json.at("model") != identity_of(model)) {
      fail("{}: it is a measurement of another model\n  hint: profile the very .kiln file that was measured",
           path.string());
    }
    Measurement measurement = to_measurement(json);
    if (!suits(measurement, model))
      fail("{}: the file is damaged: its lists do not suit the model", path.string());
    return measurement;
  } catch (const Json::exception& error) {
    fail("{}: this is not what kiln-measure prints: {}", path.string(), error.what());
  }
}

}  // namespace kiln::measure
