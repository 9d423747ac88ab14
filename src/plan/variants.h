#pragma once

#include "graph/groups/group.h"
#include "kiln/compile.h"

namespace kiln {

/// A kernel for some of the sizes that its dimensions take.
struct Variant {
  Expr condition = true;
  /// From dimensions to constants, or to dimensions of a narrower range.
  Substitution dims;

  /// Like `to_function`, for these sizes.
  Function apply(std::string name, std::vector<Stage> stages, const std::vector<Buffer>& inputs,
                 const std::vector<Buffer>& outputs) const;
  /// What a dimension of the variant stands for.
  Expr original_of(const Expr& dim) const;
};

/// Exactly one of their conditions holds in each run; a group with nothing to write has none. One row is no
/// matmul, and on a GPU a long row wants more threads than a short one.
std::vector<Variant> variants_of(const Group& group, const TargetInfo& target);

}  // namespace kiln
