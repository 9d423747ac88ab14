#pragma once

#include "cli/commands.h"
#include "cli/open_model.h"

namespace kiln::cli {

/// The arrays that --input names, for a model with these inputs.
Feeds read_feeds(const std::vector<std::string>& inputs, const Arguments& arguments);

/// Adds random arrays for the other inputs, which --shape and --dim size. A dimension that nothing decides
/// gets a realistic size.
Job with_invented_feeds(Job job, const Arguments& arguments);

}  // namespace kiln::cli
