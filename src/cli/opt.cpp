#include "check/run_passes.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/mapped_file.h"

namespace kiln::cli {

std::string opt_command(const Arguments& arguments) {
  if (arguments.list_passes) {
    Table table("<<");
    for (const auto& [name, summary] : describe_passes()) {
      table.add_row({std::string(name), std::string(summary)});
    }
    return table.to_string();
  }
  if (arguments.file.empty()) fail<UsageError>("give a file of IR text, or --list");
  const Array file = map_file(arguments.file);
  return run_passes(text_of(bytes_of(file)), arguments.file.string(), arguments.passes);
}

}  // namespace kiln::cli
