#include "capi/dtype.h"

#include <algorithm>
#include <array>

#include "capi/status.h"

namespace kiln::capi {
namespace {

/// In the order of `DType`.
constexpr auto kCodes = std::to_array<kiln_dtype>({KILN_BOOL, KILN_INT8, KILN_INT16, KILN_INT32, KILN_INT64,
                                                   KILN_UINT8, KILN_UINT16, KILN_UINT32, KILN_UINT64,
                                                   KILN_FLOAT16, KILN_FLOAT32, KILN_FLOAT64});
static_assert(kCodes.size() == static_cast<size_t>(DType::F64) + 1);

}  // namespace

kiln_dtype to_c(DType dtype) { return kCodes[static_cast<size_t>(dtype)]; }

DType from_c(kiln_dtype dtype) {
  const auto code = std::ranges::find(kCodes, dtype);
  if (code == kCodes.end()) fail("{} is not a kiln_dtype", dtype);
  return static_cast<DType>(code - kCodes.begin());
}

}  // namespace kiln::capi
