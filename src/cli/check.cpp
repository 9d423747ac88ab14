#include "check/check.h"

#include "cli/commands.h"
#include "cli/feeds.h"
#include "cli/open_model.h"
#include "support/error.h"
#include "support/json.h"

namespace kiln::cli {

std::string check_command(const Arguments& arguments) {
  const std::string file = arguments.file.string();
  reject_if_compiled(arguments);
  // About a minute of the interpreter's time.
  constexpr int64_t kMostFlops = 500'000'000;
  const Job job = with_invented_feeds(open_job(arguments), arguments, kMostFlops);
  const auto source = open_source(arguments);
  const double tolerance =
      arguments.tolerance ? *arguments.tolerance : usual_tolerance(*source, job.model, job.options);
  if (const auto found = find_departure(*source, job.options, job.feeds, tolerance)) {
    fail("{}: node '{}' ({}) is the first to depart from the interpreter, on {}\n  '{}': {}\n  inputs: {}",
         file, found->node, found->op_type, job.model.target(), found->value, found->difference,
         fmt::join(job.sizes.describe_inputs(job.model), ", "));
  }
  if (arguments.json) {
    Json report = job.sizes.to_json(job.model);
    report.update({{"target", job.model.target()}, {"tolerance", tolerance}, {"agrees", true}});
    return to_text(report);
  }
  return job.sizes.to_text(job.model) +
         fmt::format("every output on {} agrees with the interpreter's, to within {} of its largest value\n",
                     job.model.target(), tolerance);
}

}  // namespace kiln::cli
