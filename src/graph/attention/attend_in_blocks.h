#pragma once

#include "graph/groups/group.h"
#include "kiln/target.h"

namespace kiln {

/// Returns a dimension from 0 to `most` that stands for `size` and that the host computes, or `size` itself
/// if that is constant.
using NameSize = FunctionRef<Expr(std::string name, const Expr& size, int64_t most)>;

/// Rewrites a group's attention (a softmax between two products, however the model wrote it) so that its
/// queries meet one block of keys at a time, in the form that suits the target. No row of scores is then ever
/// whole, and keys and values are read where they lie. A group whose weights are needed elsewhere is left as
/// it is.
void attend_in_blocks(Group& group, const TargetInfo& target, NameSize name_size);

}  // namespace kiln
