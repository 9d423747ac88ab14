#pragma once

#include <map>
#include <string>

#include "plan/plan.h"
#include "targets/target.h"

namespace kiln {

/// How a kernel came to be, as text.
struct Listing {
  std::string trace;
  std::string loops;
  /// Assembly for a CPU, and source for a GPU.
  std::string code;
};

/// By the names that launches give their kernels.
using Listings = std::map<std::string, Listing>;

/// `code` is text, for each kernel of a plan that has been scheduled.
Listings list_kernels(const Plan& plan, const std::vector<std::vector<EntryPoint>>& code);

// All of a plan's kernels in one text.
std::string list_loops(const Plan& plan);
/// With the steps that were refused, and the images that were chosen, as comments.
std::string list_traces(const Plan& plan);
std::string list_code(const std::vector<std::vector<EntryPoint>>& code);

}  // namespace kiln
