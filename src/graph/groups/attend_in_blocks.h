#pragma once

#include "graph/groups/group.h"

namespace kiln {

struct AttentionBlocking {
  /// Strips of queries are a few times this wide.
  int64_t lanes;
  /// The most keys in one block.
  int64_t keys;
};

/// Gives a size a name of its own, if that helps. It lies from 0 to `most`.
using NameSize = FunctionRef<Expr(std::string name, const Expr& size, int64_t most)>;

/// Rewrites a group's attention so that a strip of queries meets one block of keys at a time. No row of
/// scores is then ever whole, and keys and values are read where they lie. A group whose weights are needed
/// elsewhere, or which has few queries, is left as it is.
void attend_in_blocks(Group& group, const AttentionBlocking& blocking, NameSize name_size);

}  // namespace kiln
