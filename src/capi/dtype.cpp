#include "capi/dtype.h"

#include "capi/status.h"
#include "support/dtype.h"

namespace kiln::capi {

kiln_dtype to_c(DType dtype) { return static_cast<kiln_dtype>(traits(dtype).onnx_code); }

DType from_c(kiln_dtype dtype) {
  if (const auto found = find_dtype(&TypeTraits::onnx_code, dtype)) return *found;
  fail("{} is not a kiln_dtype", dtype);
}

}  // namespace kiln::capi
