#include <array>

#include "cli/commands.h"
#include "cli/feeds.h"
#include "cli/json.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "cli/timing.h"

namespace kiln::cli {
namespace {

struct Statistic {
  const char* name;
  int percent;
};
constexpr std::array<Statistic, 5> kStatistics = {
    {{"min", 0}, {"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}}};

std::string text_report(const Model& model, const Feeds& feeds, const std::vector<double>& seconds) {
  Table table("<<");
  for (const PortInfo& input : model.inputs()) {
    table.add_row(
        {"input", fmt::format("{} [{}]", input.name, fmt::join(feeds.at(input.name).shape(), ", "))});
  }
  table.add_row({"threads", std::to_string(model.threads())});
  table.add_row({"runs", std::to_string(seconds.size())});
  for (const auto& [name, percent] : kStatistics) {
    table.add_row({name, format_duration(percentile(seconds, percent))});
  }
  return table.to_string();
}

std::string json_report(const Model& model, const Feeds& feeds, const std::vector<double>& seconds) {
  Json report = {{"inputs", Json::object()}, {"threads", model.threads()}, {"runs", seconds.size()}};
  for (const PortInfo& input : model.inputs()) report["inputs"][input.name] = feeds.at(input.name).shape();
  for (const auto& [name, percent] : kStatistics) report["seconds"][name] = percentile(seconds, percent);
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
