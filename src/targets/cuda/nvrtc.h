#pragma once

#include <string>
#include <string_view>

namespace kiln::cuda {

struct Binary {
  std::string cubin;
  /// Without a closing NUL, and marked with the oldest version that serves.
  std::string ptx;
  /// What the assembler says of registers and spills.
  std::string log;
};

/// Compiles self-contained CUDA C. NVRTC is opened on the first call. Several threads may call this at once.
Binary compile_with_nvrtc(const std::string& source, std::string_view arch);

}  // namespace kiln::cuda
