#pragma once

#include "ir/stmt.h"
#include "tests/ir/fuzzing.h"

namespace kiln::test {

/// Imperative IR of a kind that no schedule makes: lets, branches on data, serial dependences, scratch
/// buffers, loops with starts and with no trips. It is exact, and passes the strict interpreter.
Function random_function(Random& random);

}  // namespace kiln::test
