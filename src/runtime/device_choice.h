#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln::runtime {

/// The position in `names`, which is not empty, of the device that KILN_DEVICE gives by number or by part of
/// its name. The first if that is not set. `kind`, such as "OpenCL", is for errors.
size_t choose_device(std::string_view kind, std::span<const std::string> names);

}  // namespace kiln::runtime
