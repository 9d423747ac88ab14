#include "tuner/tune.h"

#include "schedule/state.h"
#include "support/containers.h"
#include "support/destination.h"
#include "support/error.h"
#include "tuner/clock.h"
#include "tuner/search.h"

namespace kiln {
namespace {

void check_seconds(const TuneOptions& options) {
  constexpr double kYear = 365 * 24 * 3600;
  if (!(options.budget_seconds > 0 && options.budget_seconds <= kYear)) {
    fail("the budget must be above 0 seconds, and at most a year, but is {}", options.budget_seconds);
  }
  if (!(options.time_limit_seconds >= 0)) {
    fail("the time limit must be a number of seconds, but is {}", options.time_limit_seconds);
  }
}

/// A file that is there already is judged by what it holds.
void check_name(const std::filesystem::path& database) {
  std::error_code no_such_file;
  if (!std::filesystem::exists(database, no_such_file)) check_extension(database, FileFormat::Database);
}

/// Whatever is wrong with the program shows here, in the words and with the type that compiling would give
/// it.
void accept_program(tuner::Job& job) {
  specialize(*job.source, job.options, job.inputs);
  if (const auto kernel = job.source->as_one_kernel(job.options); kernel && kernel->state().has_steps()) {
    fail(
        "a schedule that has steps is compiled as it stands, so it has nothing to tune\n"
        "  hint: take the steps in a rule, which can choose among options");
  }
}

}  // namespace

TuneReport tuner::tune(Job job, const std::filesystem::path& database, const TuneOptions& options,
                       const Connect& connect) {
  const double start = now();
  check_seconds(options);
  check_name(database);
  if (!connect && !can_fork_for(job.options.target)) {
    fail(
        "cannot tune for '{}' in a process that has loaded its driver, which does not survive a fork\n"
        "  hint: tune before anything else uses the GPU, or with the kiln command",
        job.options.target);
  }
  job.inputs = options.inputs;
  job.options.target = resolve_target(job);
  accept_program(job);

  const std::unique_ptr<Machines> machines = connect ? connect(job) : std::make_unique<ThisMachine>(job);
  return Search(job, options, Database(database, Sqlite::IfMissing::Create), *machines, start).run();
}

void merge_tuning(const std::filesystem::path& database, const std::vector<std::filesystem::path>& others) {
  check_name(database);
  const auto sources = map(others, [](const auto& path) { return Database(path, Sqlite::IfMissing::Fail); });
  const Database merged(database, Sqlite::IfMissing::Create);
  for (const Database& source : sources) merged.merge(source);
}

}  // namespace kiln
