#pragma once

#include <span>
#include <vector>

#include "ir/stmt.h"

namespace kiln::cpu {

/// Strided loads of neighbouring columns of one matrix. Loading its rows and transposing them in registers
/// takes a fraction of the instructions that gathering each column would.
struct Columns {
  /// From left to right. Their number is a power of two, and divides their lanes.
  std::vector<Expr> loads;
  /// The first statement that needs one.
  size_t position;
};

/// Only unconditional loads count, from buffers that the statements do not write, since they are all read
/// early.
std::vector<Columns> find_columns(const std::vector<Stmt>& statements);

}  // namespace kiln::cpu
