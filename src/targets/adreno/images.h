#pragma once

#include "targets/target.h"

namespace kiln::adreno {

/// Moves to images the weights of products, and every tensor between kernels that is written in whole
/// texels, as far as they fit the target. The kernels must have been scheduled, and their traces note the
/// images.
void keep_in_images(Plan& plan, const TargetInfo& target, ChooseForStage choose);

/// Throws if a launch takes more images than the target allows, as a schedule that sets scopes itself may.
void check_image_counts(const std::vector<Buffer>& read, const std::vector<Buffer>& written,
                        const TargetInfo& target);

}  // namespace kiln::adreno
