#include <algorithm>
#include <functional>
#include <optional>

#include "cli/commands.h"
#include "cli/feeds.h"
#include "cli/json.h"
#include "cli/kernels.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "cli/timing.h"
#include "support/containers.h"

namespace kiln::cli {
namespace {

struct Row {
  LaunchGroup group;
  LaunchCost cost;
};

LaunchCost operator+(const LaunchCost& a, const LaunchCost& b) {
  return {a.seconds + b.seconds, a.flops + b.flops, a.bytes_moved + b.bytes_moved};
}

/// The cost of each launch, with its median time over many runs.
std::vector<LaunchCost> measure(const Model& model, const Feeds& feeds, std::optional<int> runs) {
  std::vector<LaunchCost> costs = model.profile(feeds);  // Its times are those of a cold run.
  std::vector<std::vector<double>> seconds(costs.size());
  repeat(runs, [&] {
    const std::vector<LaunchCost> sample = model.profile(feeds);
    for (size_t i = 0; i < sample.size(); ++i) seconds[i].push_back(sample[i].seconds);
  });
  for (size_t i = 0; i < costs.size(); ++i) costs[i].seconds = percentile(std::move(seconds[i]), 50);
  return costs;
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }
double gigaflops_per_second(const LaunchCost& cost) {
  return ratio(1e-9 * static_cast<double>(cost.flops), cost.seconds);
}
double gigabytes_per_second(const LaunchCost& cost) {
  return ratio(1e-9 * static_cast<double>(cost.bytes_moved), cost.seconds);
}

std::string text_report(const std::vector<Row>& rows, const LaunchCost& total, size_t launches) {
  Table table("<>>>>><<");
  const auto add_row = [&](const LaunchInfo& info, size_t count, const LaunchCost& cost) {
    table.add_row({info.kernel, std::to_string(count), fmt::format("{:.3f}", 1e3 * cost.seconds),
                   fmt::format("{:.1f}%", 100 * ratio(cost.seconds, total.seconds)),
                   fmt::format("{:.1f}", gigaflops_per_second(cost)),
                   fmt::format("{:.1f}", gigabytes_per_second(cost)),
                   fmt::format("{}", fmt::join(info.rules, "+")), abridge(info.nodes)});
  };
  table.add_row({"kernel", "launches", "ms", "share", "GFLOP/s", "GB/s", "rules", "nodes"});
  for (const auto& [group, cost] : rows) add_row(group.info, group.launches.size(), cost);
  add_row({.kernel = "total"}, launches, total);
  return table.to_string();
}

std::string json_report(const std::vector<Row>& rows, const LaunchCost& total, int threads) {
  const auto kernels = map(rows, [&](const Row& row) {
    return Json{{"name", row.group.info.kernel},
                {"launches", row.group.launches.size()},
                {"seconds", row.cost.seconds},
                {"share", ratio(row.cost.seconds, total.seconds)},
                {"flops", row.cost.flops},
                {"bytes_moved", row.cost.bytes_moved},
                {"gflops_per_second", gigaflops_per_second(row.cost)},
                {"gb_per_second", gigabytes_per_second(row.cost)},
                {"rules", row.group.info.rules},
                {"nodes", row.group.info.nodes}};
  });
  return to_text({{"threads", threads}, {"seconds", total.seconds}, {"kernels", kernels}});
}

}  // namespace

std::string profile_command(const Arguments& arguments) {
  const auto [options, model, feeds] = with_invented_feeds(open_job(arguments), arguments);
  const std::vector<LaunchCost> costs = measure(model, feeds, arguments.runs);

  std::vector<Row> rows;
  LaunchCost total;
  for (const LaunchGroup& group : arguments.by_launch ? group_by_launch(model) : group_by_kernel(model)) {
    LaunchCost cost;
    for (const size_t launch : group.launches) cost = cost + costs[launch];
    rows.push_back({group, cost});
    total = total + cost;
  }
  if (!arguments.by_launch) {
    std::ranges::sort(rows, std::greater(), [](const Row& row) { return row.cost.seconds; });
  }
  return arguments.json ? json_report(rows, total, model.threads()) : text_report(rows, total, costs.size());
}

}  // namespace kiln::cli
