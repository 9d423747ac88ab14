#pragma once

#include "ir/stmt.h"

namespace kiln::cpu {

/// A condition on dimensions, under which a lowered parallel loop is over sooner than another thread could
/// join it. Rules have decided that already for a loop of a fixed size, so for one of those it is false.
Expr is_short_work(const For& loop);

}  // namespace kiln::cpu
