#pragma once

#include <map>
#include <string>

#include "driver/plan.h"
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

/// Of the kernels that `compile` makes.
Listings list_kernels(const OnnxSource& source, const CompileOptions& options);

/// `code` is text, for each kernel of a plan that has been scheduled.
Listings list_kernels(const Plan& plan, const std::vector<std::vector<EntryPoint>>& code);

}  // namespace kiln
