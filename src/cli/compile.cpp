#include "driver/compile.h"
#include "cache/cache.h"
#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/kernels.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "cli/timing.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/json.h"
#include "support/os/write_file.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

std::string emit_stage(const Arguments& arguments, const CompileOptions& options) {
  if (arguments.json) fail<UsageError>("--emit prints text, so it cannot be combined with --json");
  std::string text = emit_source(*open_source(arguments), arguments.emit, options);
  if (arguments.output.empty()) return text;
  write_file(arguments.output, {bytes_of(text)});
  return {};
}

}  // namespace

std::string compile_command(const Arguments& arguments) {
  const CompileOptions options = parse_compile_options(arguments);
  reject_if_compiled(arguments);
  const fs::path output =
      arguments.output.empty() ? arguments.file.filename().replace_extension(".kiln") : arguments.output;
  if (arguments.emit.empty() || !arguments.output.empty()) {
    check_destination(arguments, output, arguments.emit.empty() ? FileFormat::Kiln : FileFormat::Text);
  }
  if (!arguments.emit.empty()) return emit_stage(arguments, options);

  const Stopwatch stopwatch;
  const auto [model, is_from_cache] = compile_through_cache(*open_source(arguments), options);
  const double seconds = stopwatch.seconds();
  model.save(output);

  const auto bytes = static_cast<int64_t>(fs::file_size(output));
  const size_t kernels = group_by_kernel(list_launches(model)).size();
  if (arguments.json) {
    return to_text({{"output", output.string()},
                    {"bytes", bytes},
                    {"target", model.target()},
                    {"kernels", kernels},
                    {"cached", is_from_cache},
                    {"seconds", seconds}});
  }
  std::string found;
  for (const StateInfo& state : model.state())
    found += fmt::format("state {}\n", printable(to_string(state)));
  return found + fmt::format("{}: {}, {} kernel{} for {}, {} in {}\n", printable(output.string()),
                             format_bytes(bytes), kernels, kernels == 1 ? "" : "s", model.target(),
                             is_from_cache ? "taken from the cache" : "compiled", format_duration(seconds));
}

}  // namespace kiln::cli
