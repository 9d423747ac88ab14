#pragma once

#include <cuda.h>

#include <cstdlib>
#include <string>

namespace emu {

/// Thrown inside the driver stand-in, and returned from it as a status. The reason is what
/// `cuGetErrorString` says next, so it reaches the product's own message.
struct Failure {
  CUresult status = CUDA_SUCCESS;
  std::string reason;
};

inline void require(bool condition, CUresult status, const char* reason) {
  if (!condition) throw Failure{status, reason};
}

/// Settings are read at each use, so that a test can change them as it goes.
inline std::string setting(const char* name, const char* usual = "") {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : usual;
}

}  // namespace emu
