#pragma once

#include <string>

#include "kiln/devices.h"

namespace kiln::measure {

/// What `kiln devices` prints.
std::string report_devices(const DeviceList& list, bool as_json);

}  // namespace kiln::measure
