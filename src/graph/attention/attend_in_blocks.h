#pragma once

#include "graph/groups/group.h"
#include "kiln/target.h"

namespace kiln {

/// Gives a size a name of its own, if that helps. It lies from 0 to `most`.
using NameSize = FunctionRef<Expr(std::string name, const Expr& size, int64_t most)>;

/// Rewrites a group's attention so that its queries meet one block of keys at a time, in the form that suits
/// the target. No row of scores is then ever whole, and keys and values are read where they lie. A group
/// whose weights are needed elsewhere is left as it is.
void attend_in_blocks(Group& group, const TargetInfo& target, NameSize name_size);

}  // namespace kiln
