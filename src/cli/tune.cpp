#include "cli/tune.h"

#include <charconv>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/feeds.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/json.h"
#include "support/os/command.h"
#include "support/os/last_error.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

double parse_duration(std::string_view flag, const std::string& text) {
  static const std::map<std::string_view, double> kUnits = {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}};
  double count = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed);
  const auto unit = kUnits.find(end);
  if (error != std::errc() || unit == kUnits.end() || !std::isfinite(count) || count <= 0) {
    fail<UsageError>("{} {}: write a time above zero, such as 90s, 5m or 1h", flag, text);
  }
  return count * unit->second;
}

/// Runs this command again inside Python: the one beside it, as in a virtual environment, or else the PATH's.
[[noreturn]] void hand_over_to_python() {
  std::vector<std::string> words = command_line();
  const fs::path beside = fs::path(words.at(0)).replace_filename("python3");
  const std::string python = beside.has_parent_path() && fs::exists(beside) ? beside : "python3";
  words[0] = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
try:
    from kiln._command import main
except ImportError as error:
    sys.exit(f"error: --ray needs Kiln's Python package in {sys.executable}: {error}")
sys.exit(main()))";
  words.insert(words.begin(), {python, "-c"});
  replace_process(words);
  fail("--ray needs Python, but {} cannot be run: {}", python, last_system_error());
}

Feeds read_inputs(const Arguments& arguments, const CompileOptions& options) {
  if (arguments.inputs.empty()) return {};
  auto names = map(open_source(arguments)->outline().inputs, &DeclaredPort::name);
  std::erase_if(names, [&](const std::string& name) { return options.values.contains(name); });
  return read_feeds(names, arguments);
}

std::string json_report(const TuneReport& report) {
  Json choices = Json::array();
  for (const auto& [subject, name, untuned, tuned, share, speedup] : report.choices) {
    choices.push_back({{"subject", subject},
                       {"name", name},
                       {"untuned", untuned},
                       {"tuned", tuned},
                       {"share", share},
                       {"speedup", speedup ? Json(*speedup) : Json()}});
  }
  return to_text({{"target", report.target},
                  {"tried", report.tried},
                  {"failures", report.failures},
                  {"is_complete", report.is_complete},
                  {"unconfirmed", report.unconfirmed},
                  {"speedup", report.speedup},
                  {"choices", choices}});
}

std::string text_report(const TuneReport& report, const std::string& database) {
  std::string text;
  for (const std::string& failure : report.failures) text += fmt::format("dropped {}\n", printable(failure));
  if (!report.choices.empty()) {
    Table table("<<>>>>");
    table.add_row({"kernel or node", "choice", "rule's", "tuned", "share", "speedup"});
    for (const auto& [subject, name, untuned, tuned, share, speedup] : report.choices) {
      table.add_row({subject, name, std::to_string(untuned), std::to_string(tuned),
                     fmt::format("{:.1f}%", 100 * share), speedup ? fmt::format("{:.2f}x", *speedup) : ""});
    }
    text += table.to_string() + "\n";
  }
  text += fmt::format("tried {} candidate{} on {}; {}\n", report.tried, report.tried == 1 ? "" : "s",
                      report.target, report.is_complete ? "none is left" : "more time would try more");
  if (report.unconfirmed > 0) {
    text += fmt::format(
        "{} won, but the whole model's gain was within the noise; the next search starts from there\n",
        report.unconfirmed);
  }
  if (report.choices.empty()) return text + "the rules' own choices stand\n";
  return text +
         fmt::format("the model is {:.2f}x as fast with --tuning {}\n", report.speedup, printable(database));
}

}  // namespace

std::string tune_command(const Arguments& arguments) {
  const CompileOptions options = parse_compile_options(arguments);
  TuneOptions tune_options{.budget_seconds = parse_duration("--budget", arguments.budget)};
  if (arguments.time_limit) {
    tune_options.time_limit_seconds = parse_duration("--time-limit", *arguments.time_limit);
  }
  reject_if_compiled(arguments);
  check_is_not_read(arguments, arguments.database);
  if (arguments.ray && !connect_to_ray) hand_over_to_python();
  tune_options.inputs = read_inputs(arguments, options);

  tuner::Connect connect;
  if (arguments.ray) connect = [&](const tuner::Job& job) { return connect_to_ray(*arguments.ray, job); };
  const TuneReport report =
      tuner::tune({open_source(arguments), options}, arguments.database, tune_options, connect);
  return arguments.json ? json_report(report) : text_report(report, arguments.database);
}

std::string merge_command(const Arguments& arguments) {
  merge_tuning(arguments.database, {arguments.other_databases.begin(), arguments.other_databases.end()});
  return {};
}

}  // namespace kiln::cli
