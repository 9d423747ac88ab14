#include "runtime/opencl/survey.h"

#include "kiln/error.h"
#include "support/containers.h"

namespace kiln::runtime::opencl {

Survey survey_here() {
  try {
    return {map(all_devices(), [](const Device& device) {
      return Survey::Device{device.name, device.driver, device.traits};
    })};
  } catch (const Error& error) {
    return {.absence = error.what()};
  }
}

}  // namespace kiln::runtime::opencl
