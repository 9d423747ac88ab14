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
  const Job job = with_invented_feeds(open_job(arguments), arguments);
  const auto source = open_source(arguments);
  const double tolerance =
      arguments.tolerance ? *arguments.tolerance : usual_tolerance(*source, job.model, job.options);
  if (const auto found = find_departure(*source, job.options, job.feeds, tolerance)) {
    fail("{}: node '{}' ({}) is the first to depart from the interpreter, on {}\n  '{}': {}", file,
         found->node, found->op_type, job.model.target(), found->value, found->difference);
  }
  if (arguments.json) {
    return to_text({{"target", job.model.target()}, {"tolerance", tolerance}, {"agrees", true}});
  }
  return fmt::format("every output on {} agrees with the interpreter's, to within {} of its largest value\n",
                     job.model.target(), tolerance);
}

}  // namespace kiln::cli
