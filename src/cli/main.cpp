#include "cli/main.h"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <optional>

#include "cli/commands.h"
#include "cli/open_model.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "support/error.h"
#include "support/foreign_files.h"
#include "support/os/command.h"
#include "support/os/last_error.h"

namespace kiln::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

/// The grammar of the command line. CLI11 is slow to compile, so no other file sees it.
class Parser {
 public:
  Parser();

  /// Returns what to print.
  std::string run(int argc, char** argv, const ProgramOpener& open_program);

 private:
  using Command = std::string (*)(const Arguments&);

  CLI::App& add_command(const char* name, Command command, const char* summary,
                        std::initializer_list<std::string_view> examples);
  void add_model_options(CLI::App& command, const char* model = "An .onnx, a .pt2 or a .kiln file");
  void add_run_options(CLI::App& command);
  void add_timing_options(CLI::App& command);
  void add_tolerance_option(CLI::App& command);
  void add_tuning_commands();

  CLI::App app_{"Kiln compiles ONNX models to native code, and runs them.", "kiln"};
  Arguments arguments_;
  Command command_ = nullptr;
};

/// An option that takes one value each time it is given.
void add_list(CLI::App& command, const char* name, std::vector<std::string>& values, const char* form,
              const char* help) {
  command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

/// An option whose absence matters.
template <typename T>
CLI::Option* add_optional(CLI::App& command, const char* name, std::optional<T>& value, const char* help) {
  return command.add_option_function<T>(name, [&value](const T& given) { value = given; }, help);
}

CLI::Option* add_path(CLI::App& command, const char* name, std::filesystem::path& path, const char* help) {
  return command.add_option_function<std::string>(
                    name, [&path](const auto& given) { path = given; }, help)
      ->type_name("FILE");
}

Parser::Parser() {
  app_.set_version_flag("--version", "kiln " KILN_VERSION);
  app_.require_subcommand(0, 1);
  app_.footer(
      "To begin:\n"
      "  kiln compile model.onnx -o model.kiln\n"
      "  kiln run model.kiln --input in.npz --output out.npz\n\n"
      "'kiln COMMAND --help' has a command's options, and examples.");
  app_.get_formatter()->column_width(36);

  auto& compile =
      add_command("compile", compile_command, "Compile a model to a .kiln file",
                  {"kiln compile bert.onnx -o bert.kiln --dim batch=1 --dim seq=1..512",
                   "kiln compile resnet.onnx --shape image=1x3x224x224 --target cpu:arch=x86-64-v3",
                   "kiln compile resnet.onnx --target adreno --precision mixed --emit source"});
  add_model_options(compile, "An .onnx or a .pt2 file");
  add_path(compile, "-o,--output", arguments_.output, "Where to write; by default NAME.kiln in this folder");
  compile.add_option("--emit", arguments_.emit, "Print one stage of the compilation instead")
      ->type_name("STAGE")
      ->check(CLI::IsMember({"graph", "ir", "trace", "scheduled", "lowered", "source", "asm"}));

  auto& run = add_command("run", run_command, "Run a model once",
                          {"kiln run resnet.kiln --input image=cat.npy --output out.npz",
                           "kiln run bert.onnx --input tokens.npz --json"});
  add_run_options(run);
  add_optional(run, "--runs", arguments_.runs, "Run this many times, and keep the last results")
      ->check(CLI::Range(1, 100'000'000).description(""));
  add_path(run, "-o,--output", arguments_.output,
           "Write the outputs to an .npz file, or the only one to an .npy");

  add_timing_options(
      add_command("bench", bench_command, "Measure a model's latency",
                  {"kiln bench resnet.kiln --threads 2", "kiln bench bert.onnx --dim seq=128 --runs 100"}));

  auto& profile = add_command("profile", profile_command, "Measure each kernel",
                              {"kiln profile resnet.onnx --html profile.html",
                               "kiln profile bert.kiln --dim seq=128 --by-launch --trace trace.json"});
  add_timing_options(profile);
  profile.add_flag("--all", arguments_.all_kernels, "A row for every kernel, and not only the slowest");
  profile.add_flag("--by-launch", arguments_.by_launch, "A row for each launch, in the order that they run");
  profile.add_flag("--roofs", arguments_.roofs,
                   "Measure the device's roofs, and each kernel's share of them");
  add_path(profile, "--html", arguments_.html,
           "Write a page with a roofline, the arena and each kernel's code");
  add_path(profile, "--trace", arguments_.trace, "Write a timeline for Perfetto");
  add_path(profile, "--measured", arguments_.measured, "Show what kiln-measure printed, and run nothing")
      ->excludes("--input", "--runs", "--threads", "--device", "--roofs");

  auto& check = add_command("check", check_command, "Name the first node that departs from the interpreter",
                            {"kiln check resnet.onnx --target opencl",
                             "kiln check bert.onnx --input tokens.npz --precision mixed"});
  add_run_options(check);
  for (const char* option : {"--state", "--last-position"}) check.remove_option(check.get_option(option));
  add_tolerance_option(check);

  auto& pack =
      add_command("pack", pack_command, "Compile a model, and save results for kiln-measure to check",
                  {"kiln pack resnet.onnx --target adreno --precision mixed -o resnet",
                   "kiln pack bert.onnx --target cpu:arch=aarch64 --input tokens.npz -o bert"});
  add_run_options(pack);
  pack.get_option("model")->description("An .onnx or a .pt2 file");
  add_path(pack, "-o,--output", arguments_.output, "The folder to write")->type_name("FOLDER")->required();
  pack.add_option("--reference", arguments_.reference,
                  "The target that works out the results here; by default cpu");
  add_tolerance_option(pack);

  add_model_options(add_command("inspect", inspect_command,
                                "List a model's inputs, outputs, kernels and memory",
                                {"kiln inspect bert.onnx", "kiln inspect resnet.kiln --json"}));

  add_tuning_commands();

  add_command("devices", devices_command, "List this machine's devices, each as a target", {"kiln devices"})
      .add_flag("--json", arguments_.json, "Report in JSON");

  auto& opt = add_command("opt", opt_command, "Run loop passes over IR text",
                          {"kiln opt --list", "kiln opt loops.kir --pass lower-blocks,simplify"});
  auto* const file = add_path(opt, "file", arguments_.file, "IR text");
  opt.add_option("--pass", arguments_.passes, "The passes to run, in order")
      ->type_name("P[,P]")
      ->delimiter(',')
      ->allow_extra_args(false);
  opt.add_flag("--list", arguments_.list_passes, "List the passes")->excludes(file);
}

CLI::App& Parser::add_command(const char* name, Command command, const char* summary,
                              std::initializer_list<std::string_view> examples) {
  return *app_.add_subcommand(name, summary)
              ->footer(fmt::format("Examples:\n  {}", fmt::join(examples, "\n  ")))
              ->callback([this, command] { command_ = command; });
}

void Parser::add_model_options(CLI::App& command, const char* model) {
  add_path(command, "model", arguments_.file, model)->required();
  add_optional(command, "--target", arguments_.target,
               "cpu (the default), opencl, adreno or cuda, with any attributes");
  command
      .add_option_function<std::string>(
          "--device", [](const std::string& device) { set_environment_variable("KILN_DEVICE", device); },
          "The GPU's number, or a part of its name")
      ->type_name("DEVICE");
  add_optional(command, "--precision", arguments_.precision, "fp32 (the default), mixed, fp16 or bf16");
  add_list(command, "--shape", arguments_.shapes, "INPUT=1x3x224x224",
           "Fix the shape of an input; ? stays open");
  add_list(command, "--dim", arguments_.dims, "NAME=N|MIN..MAX", "Fix or bound a named dimension");
  add_list(command, "--value", arguments_.values, "INPUT=1,2,3|FILE.npy", "Fix the value of an input");
  add_list(command, "--separate", arguments_.separate, "INPUT", "Give an input dimensions of its own");
  add_list(command, "--override", arguments_.override, "INPUT", "Feed an input that has a default value");
  command.add_option("--seed", arguments_.seed, "Draw the same random numbers in every run");
  add_list(command, "--state", arguments_.state, "auto|INPUT=OUTPUT",
           "Keep an output as an input's next value");
  add_list(command, "--last-position", arguments_.last_position, "OUTPUT", "Compute only its last position");
  add_path(command, "--tuning", arguments_.tuning, "Use what 'kiln tune' has found");
  command.add_flag("--json", arguments_.json, "Report in JSON");
}

void Parser::add_run_options(CLI::App& command) {
  add_model_options(command);
  add_list(command, "-i,--input", arguments_.inputs, "FILE.npz|NAME=FILE.npy|FILE.pb", "The inputs");
  command.add_option("--threads", arguments_.threads, "By default, every core that the process may use")
      ->check(CLI::Range(0, 1024).description(""));
}

void Parser::add_timing_options(CLI::App& command) {
  add_run_options(command);
  add_optional(command, "--runs", arguments_.runs, "How many runs to time; by default, two seconds' worth")
      ->check(CLI::Range(1, 100'000'000).description(""));
}

void Parser::add_tolerance_option(CLI::App& command) {
  add_optional(command, "--tolerance", arguments_.tolerance,
               "As a share of a tensor's largest value; by default 1e-4, or 2e-2 with float16")
      ->check(CLI::NonNegativeNumber.description(""));
}

void Parser::add_tuning_commands() {
  auto& tune = add_command("tune", tune_command, "Search for better choices than the rules' own",
                           {"kiln tune resnet.onnx --db tuning.db --budget 60s",
                            "kiln tune bert.onnx --db tuning.db --input tokens.npz --ray auto",
                            "kiln compile resnet.onnx --tuning tuning.db"});
  add_run_options(tune);
  tune.remove_option(tune.get_option("--tuning"));
  tune.get_option("model")->description("An .onnx or a .pt2 file");
  add_path(tune, "--db", arguments_.database, "Where the results go; a second search carries on from them")
      ->required();
  tune.add_option("--budget", arguments_.budget, "Such as 90s or 5m; by default 60s")->type_name("TIME");
  add_optional(tune, "--time-limit", arguments_.time_limit, "For compiling and running candidates once")
      ->type_name("TIME");
  add_optional(tune, "--ray", arguments_.ray, "Do the work on a Ray cluster's machines")
      ->type_name("ADDRESS");

  auto& merge = add_command("merge", merge_command, "Add tuning databases to another",
                            {"kiln merge monday.db tuesday.db --db all.db"});
  merge.add_option("databases", arguments_.other_databases, "What to add")->type_name("FILE")->required();
  add_path(merge, "--db", arguments_.database, "What to add them to; it is made if it is missing")
      ->required();
}

std::string Parser::run(int argc, char** argv, const ProgramOpener& open_program) {
  try {
    app_.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return app_.help();
  } catch (const CLI::CallForVersion& version) {
    return fmt::format("{}\n", version.what());
  } catch (const CLI::ParseError& error) {
    fail<UsageError>("{}\n  hint: --help lists the commands and their options", error.what());
  }
  if (command_ == nullptr) fail<UsageError>("no command was given\n  hint: --help lists them");
  if (open_program && is_exported_program(arguments_.file)) {
    arguments_.program = open_program(arguments_.file, parse_compile_options(arguments_));
  }
  return command_(arguments_);
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to the standard output: {}", last_system_error());
  }
}

int report_error(std::string_view message, int status) {
  std::fprintf(stderr, "error: %s\n", printable(message, Newlines::Keep).c_str());
  return status;
}

}  // namespace
}  // namespace kiln::cli

int kiln::cli::main(int argc, char** argv, const ProgramOpener& open_program) {
  try {
    const ProgressLine progress;
    print(Parser().run(argc, argv, open_program));
    return 0;
  } catch (const UsageError& error) {
    return report_error(error.what(), kWrongCall);
  } catch (const std::bad_alloc&) {
    return report_error("out of memory", kFailure);
  } catch (const std::exception& error) {
    return report_error(error.what(), kFailure);
  }
}
