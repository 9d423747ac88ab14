#pragma once

#include "kiln/dtype.h"
#include "kiln/runtime.h"

namespace kiln::capi {

kiln_dtype to_c(DType dtype);
DType from_c(kiln_dtype dtype);

}  // namespace kiln::capi
