#include "measure/trial.h"

#include <cmath>

#include "measure/measurement.h"
#include "measure/pack.h"
#include "runtime/device_choice.h"
#include "runtime/devices.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::measure {
namespace {

/// Names the device that the model has been loaded on.
std::string name_device(const Model& model) {
  const std::string_view target = runtime::target_kind(model.target());
  if (target == "cpu") return "the CPU";
  const std::string_view kind = target == "cuda" ? "cuda" : "opencl";
  const auto devices = filter(runtime::list_devices(runtime::opencl::survey_here).devices,
                              [&](const DeviceInfo& device) { return device.kind == kind; });
  const DeviceInfo& device = devices[runtime::choose_device(kind, map(devices, &DeviceInfo::name))];
  return fmt::format("{} ({})", device.name, device.driver);
}

}  // namespace

std::string run_trial(const Trial& trial) {
  SavedResults saved = read_results(trial.folder);
  saved.tolerance = trial.tolerance.value_or(saved.tolerance);
  if (!std::isfinite(saved.tolerance) || saved.tolerance < 0) {
    fail("the tolerance is {}, and must be a finite number from 0 on", saved.tolerance);
  }
  const Model model =
      Model::load(trial.model.empty() ? trial.folder / kPackedModel : trial.model, trial.threads);

  const Stopwatch loading;
  Recorder recorder(model);
  Measurement result{.threads = model.threads(),
                     .input_shapes = shapes_of(saved.inputs),
                     .tolerance = saved.tolerance,
                     .load_seconds = loading.seconds()};
  result.device = name_device(model);

  const auto check = [&](const std::vector<Array>& outputs, std::string_view which) {
    const std::vector<std::string> lines = find_mismatches(model, outputs, saved);
    if (lines.empty()) return;
    fail("the {} run on {} does not give the saved results, to within {} of their largest values\n  {}",
         which, result.device, saved.tolerance, fmt::join(lines, "\n  "));
  };
  std::vector<Array> outputs = recorder.run_untimed(saved.inputs);
  check(outputs, "first");

  std::vector<double> seconds;
  repeat(trial.runs, [&] {
    outputs.clear();
    const Stopwatch stopwatch;
    outputs = recorder.run_untimed(saved.inputs);
    seconds.push_back(stopwatch.seconds());
  });
  // A race, or a read of memory that an earlier run has left behind, may not show in the first run.
  check(outputs, "last");
  result.runs = seconds.size();
  result.latency = statistics_of(seconds);
  result.kernels = time_kernels(recorder, saved.inputs, trial.runs);
  return to_json(result, model);
}

}  // namespace kiln::measure
