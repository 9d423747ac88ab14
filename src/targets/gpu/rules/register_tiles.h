#pragma once

#include "targets/gpu/rules/product.h"

namespace kiln::gpu {

/// One thread's tile of sums, and the steps that it reads as one vector.
TileShape choose_register_tile(const Product& product, const TargetInfo& target);

}  // namespace kiln::gpu
