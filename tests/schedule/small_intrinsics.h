#pragma once

namespace kiln::test {

/// Registers copy_T, total_T, dot_T and row_T for each fuzzed type T, once. They are two elements wide, and
/// each is done in another order than it is described in.
void register_small_intrinsics();

}  // namespace kiln::test
