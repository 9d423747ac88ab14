#pragma once

#include "driver/tuning.h"

namespace kiln {

/// Moves to images the weights of products, and every tensor between kernels that is written in whole
/// texels, as far as they fit the target. The kernels must have been scheduled.
void keep_in_images(Plan& plan, const TargetInfo& target, Tuning& tuning);

}  // namespace kiln
