#pragma once

#include "runtime/opencl/survey.h"

namespace kiln::opencl {

using runtime::opencl::Survey;

/// A process that has opened OpenCL can no longer fork children that use it. So unless this one has loaded a
/// driver already, a short-lived child asks, and a program may compile first and fork its workers afterwards.
const Survey& survey_devices();

}  // namespace kiln::opencl
