#pragma once

#include "targets/gpu/rules/product.h"

namespace kiln::gpu {

/// The tiles of sums that one thread could keep, with the steps that it reads as one vector. Best first.
std::vector<TileShape> register_tiles(const Product& product, const TargetInfo& target);

}  // namespace kiln::gpu
