#pragma once

#include <string>
#include <string_view>

namespace kiln::cuda {

/// NVRTC marks PTX with its own version, and a driver refuses any that is later than itself, whatever the
/// code uses. This marks it with the oldest that has the architecture: ".version 9.2" becomes ".version 8.0"
/// for sm_90. The PTX of an architecture that Kiln does not know stays as it is.
std::string with_oldest_version(std::string ptx, std::string_view arch);

}  // namespace kiln::cuda
