#pragma once

#include <vector>

#include "ir/stmt.h"
#include "kiln/array.h"

namespace kiln {

/// An access outside a buffer is always an error. `Strict` also rejects a read of memory that nothing
/// has written, an output that is left partly unwritten, and concurrent iterations that conflict.
enum class Checks : uint8_t { Bounds, Strict };

/// Runs a function at any stage of lowering, slowly and literally: the reference for every step, pass and
/// code generator. It runs threads in turn, so it cannot run a barrier or a collective operation.
///
/// Symbolic dimensions are read from the shapes of the inputs, or else from `dims`. Memory starts at zero.
std::vector<Array> interpret(const Function& function, const std::vector<Array>& inputs,
                             Checks checks = Checks::Bounds, const ExprMap<int64_t>& dims = {});

}  // namespace kiln
