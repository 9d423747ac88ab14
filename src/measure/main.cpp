// kiln-measure: checks and times a compiled model on a machine that has no compiler, such as a phone.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "measure/device_report.h"
#include "measure/trial.h"
#include "runtime/devices.h"
#include "runtime/disk_cache.h"
#include "support/error.h"
#include "support/os/command.h"
#include "support/os/last_error.h"

namespace kiln::measure {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

/// Returns what to print.
std::string run(int argc, char** argv) {
  CLI::App app("Checks a compiled model against saved results, and prints its times as JSON.",
               "kiln-measure");
  app.set_version_flag("--version", "kiln-measure " KILN_VERSION);
  app.footer(
      "Example:\n"
      "  kiln pack model.onnx --target adreno -o pack                # on the workstation\n"
      "  kiln-measure pack > times.json                              # here\n"
      "  kiln profile pack/model.kiln --measured times.json          # on the workstation");

  Trial trial;
  const auto add_text = [&](const char* name, const char* form, const char* help, const auto& take) {
    return app.add_option_function<std::string>(name, take, help)->type_name(form);
  };
  auto* const folder = add_text("folder", "FOLDER", "What 'kiln pack' wrote",
                                [&](const std::string& path) { trial.folder = path; });
  bool lists_devices = false;
  bool as_json = false;
  app.add_flag("--devices", lists_devices, "List the devices instead, each as a target")->excludes(folder);
  app.add_flag("--json", as_json, "List them in JSON");
  add_text("--model", "FILE", "A .kiln file to use in place of the folder's",
           [&](const std::string& path) { trial.model = path; });
  add_text("--device", "DEVICE", "The GPU's number, or a part of its name",
           [](const std::string& device) { set_environment_variable("KILN_DEVICE", device); });
  add_text("--cache", "FOLDER", "Where to keep the kernels that the driver builds",
           [](const std::string& path) { runtime::DiskCache::name_folder(path); });
  app.add_option("--tolerance", trial.tolerance,
                 "As a share of an output's largest value; by default the folder's");
  app.add_option("--runs", trial.runs, "How many runs to time; by default, two seconds' worth")
      ->check(CLI::Range(1, 100'000'000).description(""));
  app.add_option("--threads", trial.threads, "By default, every core that the process may use")
      ->check(CLI::Range(0, 1024).description(""));

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::CallForVersion& version) {
    return fmt::format("{}\n", version.what());
  }
  if (lists_devices) return report_devices(runtime::list_devices(runtime::opencl::survey_here), as_json);
  if (folder->empty()) throw CLI::RequiredError("a folder or --devices");
  return run_trial(trial);
}

int report_error(std::string_view message, int status) {
  std::fprintf(stderr, "error: %s\n", printable(message, Newlines::Keep).c_str());
  return status;
}

}  // namespace
}  // namespace kiln::measure

int main(int argc, char** argv) {
  using namespace kiln::measure;
  try {
    const std::string text = run(argc, argv);
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
      kiln::fail("cannot write to the standard output: {}", kiln::last_system_error());
    }
    return 0;
  } catch (const CLI::ParseError& error) {
    return report_error(fmt::format("{}\n  hint: --help lists the options", error.what()), kWrongCall);
  } catch (const std::bad_alloc&) {
    return report_error("out of memory", kFailure);
  } catch (const std::exception& error) {
    return report_error(error.what(), kFailure);
  }
}
