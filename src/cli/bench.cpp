#include "cli/commands.h"
#include "cli/feeds.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "cli/timing.h"
#include "support/json.h"

namespace kiln::cli {
namespace {

std::string text_report(const Model& model, const Feeds& feeds, const std::vector<double>& seconds) {
  Table table("<<");
  for (const PortInfo& input : model.inputs()) {
    table.add_row(
        {"input", fmt::format("{} [{}]", input.name, fmt::join(feeds.at(input.name).shape(), ", "))});
  }
  table.add_row({"threads", std::to_string(model.threads())});
  table.add_row({"runs", std::to_string(seconds.size())});
  for (const auto& [name, time] : measure::statistics_of(seconds))
    table.add_row({name, format_duration(time)});
  return table.to_string();
}

std::string json_report(const Model& model, const Feeds& feeds, const std::vector<double>& seconds) {
  Json report = {{"inputs", Json::object()}, {"threads", model.threads()}, {"runs", seconds.size()}};
  for (const PortInfo& input : model.inputs()) report["inputs"][input.name] = feeds.at(input.name).shape();
  for (const auto& [name, time] : measure::statistics_of(seconds)) report["seconds"][name] = time;
  return to_text(report);
}

}  // namespace

std::string bench_command(const Arguments& arguments) {
  const auto [options, model, feeds] = with_invented_feeds(open_job(arguments), arguments);
  repeat(1, [&] { model.run(feeds); });  // The first run allocates the arena and starts the threads.

  std::vector<double> seconds;
  repeat(arguments.runs, [&] {
    const Stopwatch stopwatch;
    model.run(feeds);
    seconds.push_back(stopwatch.seconds());
  });
  return arguments.json ? json_report(model, feeds, seconds) : text_report(model, feeds, seconds);
}

}  // namespace kiln::cli
