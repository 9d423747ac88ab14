#include "kiln/devices.h"

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/report.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::cli {
namespace {

std::string text_report(const DeviceList& list) {
  std::string text;
  for (const auto& [kind, number, name, driver, targets, is_gpu] : list.devices) {
    text += fmt::format("{} {}: {}\n", kind, number, printable(name));
    if (!driver.empty()) text += fmt::format("  {}\n", printable(driver));
    for (const std::string& target : targets) text += fmt::format("  --target {}\n", target);
  }
  for (const std::string& absence : list.absences) text += printable(absence, Newlines::Keep) + '\n';
  return text;
}

std::string json_report(const DeviceList& list) {
  const auto devices = map(list.devices, [](const DeviceInfo& device) {
    return Json{{"kind", device.kind},
                {"number", device.number},
                {"name", device.name},
                {"driver", device.driver},
                {"targets", device.targets}};
  });
  return to_text({{"devices", devices}, {"absences", list.absences}});
}

}  // namespace

std::string devices_command(const Arguments& arguments) {
  return arguments.json ? json_report(list_devices()) : text_report(list_devices());
}

}  // namespace kiln::cli
