#pragma once

#include "cli/commands.h"
#include "kiln/model.h"

namespace kiln::cli {

/// The arrays that --input names.
Feeds read_feeds(const Model& model, const Arguments& arguments);

/// Those, and random arrays for the other inputs, which --shape and --dim size. A dimension that nothing
/// decides is 1, or as near to it as its range allows.
Feeds read_or_invent_feeds(const Model& model, const Arguments& arguments);

}  // namespace kiln::cli
