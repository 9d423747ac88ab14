#include "cli/commands.h"
#include "measure/device_report.h"

namespace kiln::cli {

std::string devices_command(const Arguments& arguments) {
  return measure::report_devices(list_devices(), arguments.json);
}

}  // namespace kiln::cli
