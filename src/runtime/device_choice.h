#pragma once

#include <span>
#include <string>
#include <string_view>

#include "support/function_ref.h"

namespace kiln::runtime {

/// The position in `names`, which is not empty, of the device that KILN_DEVICE gives by number or by part of
/// its name. The first if that is not set. `kind`, such as "OpenCL", is for errors.
size_t choose_device(std::string_view kind, std::span<const std::string> names);

/// Calls `work`, in which this thread takes the device with that number, whatever KILN_DEVICE says.
void with_device(int number, FunctionRef<void()> work);

}  // namespace kiln::runtime
