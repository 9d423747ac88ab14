// Chooses which tensors live in OpenCL images, which a phone's GPU reads through its texture cache.
//
// An image is a choice of storage, made after scheduling. The usual design packs tensors to NCHW4c in the
// graph, and then needs five-dimensional operators, conversions between layouts, and rules of their own. Here
// the graph is channels-last for every target, a rule only takes four lanes at a time, and the indices are
// rewritten afterwards. So one set of rules serves all GPUs, no operator sees a filler lane, and a tensor
// that fits no image stays a buffer under the same schedule.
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
