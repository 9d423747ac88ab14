#include "measure/pack.h"

#include "check/check.h"
#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/feeds.h"
#include "support/error.h"
#include "support/json.h"

namespace kiln::cli {
namespace {

/// The model on the reference target, in float32 and with the rules' own choices, and its inputs.
Job open_reference(Arguments arguments) {
  arguments.target = arguments.reference;
  arguments.precision.reset();
  arguments.tuning.clear();
  return with_invented_feeds(open_job(arguments), arguments);
}

}  // namespace

std::string pack_command(const Arguments& given) {
  reject_if_compiled(given);
  Arguments arguments = given;
  // Two machines can agree only on seeded random numbers.
  arguments.seed = arguments.seed.value_or(0);
  const CompileOptions asked = parse_compile_options(arguments);

  // The inputs may have specialised the reference, so its options are the ones to start from.
  auto [options, reference, feeds, sizes] = open_reference(arguments);
  options.target = asked.target;
  options.precision = asked.precision;
  options.tuning = asked.tuning;
  const Model model = compile_file(arguments, options);

  measure::SavedResults results{
      .inputs = feeds, .tolerance = arguments.tolerance.value_or(usual_tolerance(model, options.precision))};
  const std::vector<Array> outputs = reference.run(feeds);
  for (size_t i = 0; i < outputs.size(); ++i) results.outputs[reference.outputs()[i].name] = outputs[i];
  if (const auto lines = find_mismatches(reference, outputs, results); !lines.empty()) {
    fail("these inputs give NaN, which would match nothing\n  {}\n  hint: give others with --input",
         lines[0]);
  }

  for (const auto& file : files_of_pack(arguments.output, results)) check_is_not_read(arguments, file);
  write_pack(arguments.output, model, results);
  const std::string folder = arguments.output.string();
  if (arguments.json) {
    Json report = sizes.to_json(reference);
    report.update({{"output", folder},
                   {"target", model.target()},
                   {"reference", reference.target()},
                   {"tolerance", results.tolerance}});
    return to_text(report);
  }
  return sizes.to_text(reference) +
         fmt::format("wrote {0} for {1}\nto check and time it on that machine: kiln-measure {0}\n",
                     printable(folder), model.target());
}

}  // namespace kiln::cli
