#pragma once

#include "kiln/schedule.h"
#include "tests/ir/fuzzing.h"

namespace kiln::test {

inline constexpr auto kFuzzedTypes = {DType::F32, DType::F32, DType::I32, DType::I64, DType::I8};

/// A small unscheduled program. On inputs from -4 to 4 it is exact, whatever the order of its sums.
Schedule random_program(Random& random);

}  // namespace kiln::test
