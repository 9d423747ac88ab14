// The three ways to take attention by blocks of keys. Each gives the stages that take the place of the second
// product, `mix`, or none if the attention does not suit it.
#pragma once

#include "compute/softmax_product.h"
#include "graph/attention/attend_in_blocks.h"

namespace kiln {

std::vector<Stage> attend_in_strips(const SoftmaxProduct& attention, const Stage& mix, int64_t lanes,
                                    NameSize name_size);

std::vector<Stage> attend_with_one_query(const SoftmaxProduct& attention, const Stage& mix, int64_t lanes,
                                         NameSize name_size);

/// For a GPU's groups of threads.
std::vector<Stage> attend_in_tiles(const SoftmaxProduct& attention, const Stage& mix,
                                   const TargetInfo& target);

}  // namespace kiln
