#include <algorithm>
#include <functional>

#include "cache/cache.h"
#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/feeds.h"
#include "cli/open_model.h"
#include "cli/profile/profile.h"
#include "driver/compile.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/integer.h"
#include "support/os/write_file.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

/// Ahead of the long work, and so that neither file is written unless both can be.
void check_destinations(const Arguments& arguments) {
  if (!arguments.html.empty() && !arguments.trace.empty() &&
      fs::weakly_canonical(fs::absolute(arguments.html)) ==
          fs::weakly_canonical(fs::absolute(arguments.trace))) {
    fail<UsageError>("--html and --trace name the same file");
  }
  if (!arguments.html.empty()) check_destination(arguments, arguments.html, FileFormat::Page);
  if (!arguments.trace.empty()) check_destination(arguments, arguments.trace, FileFormat::Timeline);
}

measure::Recorder load(const Model& model, const fs::path& file) {
  try {
    return measure::Recorder(model);
  } catch (const Error&) {
    rethrow_with_context(file.string());
  }
}

Profile measure_here(const Job& job, const Arguments& arguments) {
  measure::Recorder recorder = load(job.model, arguments.file);
  wait_for_cache();  // Its writer would take a core from what is being timed.
  return {time_kernels(recorder, job.feeds, arguments.runs), arguments.file.filename().string(), job.model,
          job.sizes, job.model.threads()};
}

Profile read_measured(const Arguments& arguments) {
  if (!is_compiled(arguments.file)) fail<UsageError>("--measured needs the .kiln file that was measured");
  reject_sizes_if_compiled(arguments);
  const Model model = open_model(arguments);
  const measure::Measurement measured = measure::read_measurement(arguments.measured, model);
  return {
      measured.kernels, arguments.file.filename().string(), model, {measured.input_shapes}, measured.threads,
      measured};
}

Row row_of(const LaunchGroup& group, const Profile& profile) {
  const size_t slowest =
      std::ranges::max(group.launches, {}, [&](size_t launch) { return profile.costs[launch].seconds; });
  Row row{.group = group, .shapes = profile.shapes.at(slowest)};
  for (const size_t launch : group.launches) {
    row.cost += profile.costs[launch];
    row.has_other_shapes = row.has_other_shapes || profile.shapes.at(launch) != row.shapes;
  }
  return row;
}

void gather_rows(Profile& profile, bool by_launch) {
  const auto has_run = [&](const LaunchGroup& single) { return profile.shapes.contains(single.launches[0]); };
  const std::vector<LaunchGroup> launches = filter(list_launches(profile.model), has_run);
  for (const LaunchGroup& group : by_launch ? launches : group_by_kernel(launches)) {
    profile.total += profile.rows.emplace_back(row_of(group, profile)).cost;
  }
  if (!by_launch) {
    std::ranges::sort(profile.rows, std::greater(), [](const Row& row) { return row.cost.seconds; });
  }
}

/// Roughly what a run keeps going back to.
int64_t model_bytes(const Profile& profile) {
  int64_t bytes = profile.model.memory().weight_bytes + profile.arena.bytes + profile.arena.data_sized_bytes;
  for (const PortInfo& input : profile.model.inputs()) {
    bytes += checked_product(profile.sizes.input_shapes.at(input.name)) * size_of(input.dtype);
  }
  return bytes;
}

/// A machine may run a .kiln file and yet lack the compiler for it. A page then says so, and does without.
void add_roofs(Profile& profile, const CompileOptions& options, bool are_required) {
  if (profile.elsewhere) {
    profile.roofs_fault = "the times are another machine's.";
    return;
  }
  try {
    profile.roofs = measure_roofs(
        {.target = profile.model.target(), .precision = options.precision, .threads = options.threads},
        model_bytes(profile), profile.factor_types);
  } catch (const Error& error) {
    if (are_required) rethrow_with_context("cannot measure the roofs");
    profile.roofs_fault = error.what();
  }
}

}  // namespace

std::string profile_command(const Arguments& arguments) {
  check_destinations(arguments);
  std::optional<Job> job;
  if (arguments.measured.empty()) job = with_invented_feeds(read_job(arguments), arguments);
  CompileOptions options = job ? job->options : CompileOptions();
  Profile profile = job ? measure_here(*job, arguments) : read_measured(arguments);
  profile.factor_types = map(profile.model.launches(), &LaunchInfo::factor_type);
  profile.arena = trace_arena(profile.model.program(), profile.last_runs.back());
  gather_rows(profile, arguments.by_launch);

  const bool has_page = !arguments.html.empty();
  if (has_page || arguments.roofs) add_roofs(profile, options, arguments.roofs);
  if (has_page && !is_compiled(arguments.file)) {
    options.warn = [](const std::string& /*given by the first compile*/) {};
    profile.listings = list_kernels(*open_source(arguments), options);
  }

  if (has_page) write_file(arguments.html, {bytes_of(page_of(profile))});
  if (!arguments.trace.empty()) write_file(arguments.trace, {bytes_of(timeline_of(profile))});
  return arguments.json ? to_text(figures_of(profile))
                        : table_of(profile, arguments.by_launch || arguments.all_kernels);
}

}  // namespace kiln::cli
