#include "runtime/devices.h"

#include "targets/opencl/survey.h"

namespace kiln {

DeviceList list_devices() { return runtime::list_devices(opencl::survey_devices); }

}  // namespace kiln
