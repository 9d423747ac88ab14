#pragma once

#include "kiln/compile.h"
#include "plan/plain_sizes.h"

namespace kiln {

/// A kernel for some of the sizes that its dimensions take.
struct Variant {
  /// In the dimensions of the model.
  Expr condition;
  PlainGroup plain;
};

/// Exactly one of their conditions holds in each run; a group with nothing to write has none. One row is no
/// matmul, and on a GPU a long row wants more threads than a short one.
std::vector<Variant> variants_of(const PlainGroup& plain, const TargetInfo& target);

}  // namespace kiln
