#pragma once

#include "cli/commands.h"
#include "cli/open_model.h"

namespace kiln::cli {

/// The arrays that --input names, for a model with these inputs.
Feeds read_feeds(const std::vector<std::string>& inputs, const Arguments& arguments);

/// Adds random arrays for the other inputs, which --shape and --dim size. A dimension that nothing decides
/// gets a realistic size, or a smaller one to keep a run within `most_flops`.
Job with_invented_feeds(Job job, const Arguments& arguments,
                        std::optional<int64_t> most_flops = std::nullopt);

}  // namespace kiln::cli
