#pragma once

#include <set>
#include <string>

#include "schedule/state.h"

namespace kiln {

// Edits of a schedule's tree. Loops and blocks are found by identity, so edits can follow one another.

/// Puts `edit(old)` in the place of the loop or block. A loop that is left with no block goes too.
Stmt edit_at(const Stmt& body, int64_t id, StmtRewrite edit);

int64_t id_of(const Stmt& loop_or_block);

Stmt replace(const Stmt& body, const Stmt& loop_or_block, const Stmt& replacement);
Stmt insert_before(const Stmt& body, const Stmt& loop_or_block, const Stmt& addition);
Stmt insert_after(const Stmt& body, const Stmt& loop_or_block, const Stmt& addition);

/// Adds a condition to the predicate of each block that is inside no other.
Stmt with_predicate(const Stmt& body, const Expr& condition);

/// Gives the one block of `nest` the identity and the name of `old`, whose handle then stays valid.
Stmt with_identity_of(const Stmt& nest, const Block& old);

/// Renames loops and blocks so that each has a name that is not yet taken, and takes it.
Stmt with_unique_names(const Stmt& stmt, std::set<std::string>& taken);

}  // namespace kiln
