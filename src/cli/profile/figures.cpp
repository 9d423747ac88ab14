#include "cli/profile/profile.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::cli {
namespace {

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

/// What the table, the JSON and the page all show of a cost.
struct Rates {
  Rates(const Profile& profile, const LaunchCost& cost)
      : share(ratio(cost.seconds, profile.total.seconds)),
        gigaflops(ratio(1e-9 * static_cast<double>(cost.flops), cost.seconds)),
        gigabytes(ratio(1e-9 * static_cast<double>(cost.bytes_moved), cost.seconds)),
        intensity(ratio(static_cast<double>(cost.flops), static_cast<double>(cost.bytes_moved))) {}

  double share;
  double gigaflops;
  double gigabytes;
  double intensity;
};

/// For several launches, each has the roof that is over it.
double share_of_roof(const Profile& profile, const Roofs& roofs, const Row& row) {
  double least = 0;
  for (const size_t launch : row.group.launches)
    least += roofs.seconds_for(profile.costs[launch], profile.factor_types[launch]);
  return ratio(least, row.cost.seconds);
}

Json to_json(const Profile& profile, const Row& row) {
  const Rates rates(profile, row.cost);
  Json figures = {{"launches", row.group.launches.size()},
                  {"seconds", row.cost.seconds},
                  {"share", rates.share},
                  {"flops", row.cost.flops},
                  {"bytes_moved", row.cost.bytes_moved},
                  {"gflops_per_second", rates.gigaflops},
                  {"gb_per_second", rates.gigabytes},
                  {"flops_per_byte", rates.intensity}};
  if (profile.roofs) figures["share_of_roof"] = share_of_roof(profile, *profile.roofs, row);
  return figures;
}

}  // namespace

Row sum_of(std::span<const Row> rows, std::string name) {
  Row sum{{{.kernel = std::move(name)}}};
  for (const Row& row : rows) {
    append(sum.group.launches, row.group.launches);
    sum.cost += row.cost;
  }
  return sum;
}

Json figures_of(const Profile& profile) {
  Json figures = {{"target", profile.model.target()}, {"threads", profile.threads}, {"runs", profile.runs}};
  figures.update(profile.sizes.to_json(profile.model));
  figures.update(to_json(profile, sum_of(profile.rows, "total")));
  figures.erase("share");
  if (const auto& measured = profile.elsewhere) {
    figures["device"] = measured->device;
    for (const auto& [name, seconds] : measured->latency) figures["latency_seconds"][name] = seconds;
  }
  figures["arena_bytes"] = profile.arena.bytes;
  figures["peak_live_bytes"] = profile.arena.peak_live_bytes;
  figures["data_sized_bytes"] = profile.arena.data_sized_bytes;
  if (const auto& roofs = profile.roofs) {
    figures["roofs"] = {{"gflops_per_second", 1e-9 * roofs->flops_per_second},
                        {"memory_gb_per_second", 1e-9 * roofs->memory_bytes_per_second},
                        {"cache_gb_per_second", 1e-9 * roofs->cache_bytes_per_second},
                        {"memory_test_bytes", roofs->memory_test_bytes},
                        {"narrow_gflops_per_second", Json::object()}};
    for (const auto& [type, rate] : roofs->narrow_flops_per_second) {
      figures["roofs"]["narrow_gflops_per_second"][type] = 1e-9 * rate;
    }
  }
  figures["kernels"] = map(profile.rows, [&](const Row& row) {
    Json kernel = {{"name", row.group.info.kernel}};
    kernel.update(to_json(profile, row));
    kernel.update({{"factor_type", row.group.info.factor_type},
                   {"reads", row.shapes.reads},
                   {"writes", row.shapes.writes},
                   {"rules", row.group.info.rules},
                   {"nodes", row.group.info.nodes}});
    return kernel;
  });
  return figures;
}

std::vector<Cells> cells_of(const Profile& profile, const std::vector<Row>& rows) {
  std::vector<Cells> lines = {{"kernel", "launches", "ms", "share", "GFLOP/s", "GB/s", "FLOP/B"}};
  if (profile.roofs) lines.back().emplace_back("roof");
  for (const Row& row : concatenated(rows, {sum_of(rows, "total")})) {
    const Rates rates(profile, row.cost);
    lines.push_back({row.group.info.kernel, std::to_string(row.group.launches.size()),
                     fmt::format("{:.3f}", 1e3 * row.cost.seconds), fmt::format("{:.1f}%", 100 * rates.share),
                     fmt::format("{:.1f}", rates.gigaflops), fmt::format("{:.1f}", rates.gigabytes),
                     fmt::format("{:.1f}", rates.intensity)});
    if (!profile.roofs) continue;
    lines.back().push_back(fmt::format("{:.0f}%", 100 * share_of_roof(profile, *profile.roofs, row)));
  }
  return lines;
}

}  // namespace kiln::cli
