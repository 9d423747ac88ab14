#include "measure/device_report.h"

#include "support/containers.h"
#include "support/error.h"
#include "support/json.h"

namespace kiln::measure {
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

std::string report_devices(const DeviceList& list, bool as_json) {
  return as_json ? json_report(list) : text_report(list);
}

}  // namespace kiln::measure
