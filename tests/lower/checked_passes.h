#pragma once

#include <string_view>

#include "kiln/schedule.h"
#include "tests/ir/oracle.h"

namespace kiln::test {

/// Runs one pass, and holds its result to the oracle. What it throws shows the IR before and after.
Function run_checked(std::string_view pass, const Function& function, const Oracle& oracle);

/// The same for each pass of the CPU pipeline in turn.
void check_pipeline(Function function, const Oracle& oracle);

/// Builds for one of the CPU targets, and holds a run on two threads to the oracle.
void check_native(const Schedule& schedule, const Oracle& oracle, Random& random);

}  // namespace kiln::test
