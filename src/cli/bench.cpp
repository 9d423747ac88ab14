#include "cli/commands.h"
#include "cli/feeds.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "cli/timing.h"
#include "support/json.h"

namespace kiln::cli {
namespace {

std::string text_report(const Job& job, const std::vector<double>& seconds) {
  Table table("<<");
  table.add_row({"threads", std::to_string(job.model.threads())});
  table.add_row({"runs", std::to_string(seconds.size())});
  for (const auto& [name, time] : measure::statistics_of(seconds))
    table.add_row({name, format_duration(time)});
  return job.sizes.to_text(job.model) + table.to_string();
}

std::string json_report(const Job& job, const std::vector<double>& seconds) {
  Json report = job.sizes.to_json(job.model);
  report.update({{"threads", job.model.threads()}, {"runs", seconds.size()}});
  for (const auto& [name, time] : measure::statistics_of(seconds)) report["seconds"][name] = time;
  return to_text(report);
}

}  // namespace

std::string bench_command(const Arguments& arguments) {
  const Job job = with_invented_feeds(open_job(arguments), arguments);
  repeat(1, [&] { job.model.run(job.feeds); });  // The first run allocates the arena and starts the threads.

  std::vector<double> seconds;
  repeat(arguments.runs, [&] {
    const Stopwatch stopwatch;
    job.model.run(job.feeds);
    seconds.push_back(stopwatch.seconds());
  });
  return arguments.json ? json_report(job, seconds) : text_report(job, seconds);
}

}  // namespace kiln::cli
