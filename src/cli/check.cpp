#include "driver/check.h"

#include "cli/commands.h"
#include "cli/feeds.h"
#include "cli/json.h"
#include "cli/open_model.h"
#include "support/error.h"

namespace kiln::cli {
namespace {

double default_tolerance(const Job& job) {
  constexpr double kForFloat32 = 1e-4;
  constexpr double kForFloat16 = 2e-2;
  const auto is_half = [](const PortInfo& port) { return port.dtype == DType::F16; };
  const bool has_halves = job.options.precision != Precision::Fp32 ||
                          std::ranges::any_of(job.model.inputs(), is_half) ||
                          std::ranges::any_of(job.model.outputs(), is_half);
  return has_halves ? kForFloat16 : kForFloat32;
}

}  // namespace

std::string check_command(const Arguments& arguments) {
  const std::string file = arguments.file.string();
  if (is_compiled(arguments.file)) fail("{}: this is a compiled model, not an ONNX file", file);
  const Job job = with_invented_feeds(open_job(arguments), arguments);
  const double tolerance = arguments.tolerance.value_or(default_tolerance(job));
  if (const auto found = find_departure(arguments.file, job.options, job.feeds, tolerance)) {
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
