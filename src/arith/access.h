#pragma once

#include <vector>

#include "arith/bounds.h"

namespace kiln {

/// One place where a statement touches a buffer, with block iterators and lets resolved.
struct Access {
  enum class Kind : uint8_t { Read, Write, ReductionStep, Prefetch };

  Kind kind;
  Buffer buffer;
  Indices indices;
  /// The loops and conditions between the statement that was searched and the access.
  std::vector<Sweep> sweeps;
  std::vector<Expr> conditions;

  bool writes() const { return kind == Kind::Write || kind == Kind::ReductionStep; }
  std::vector<Expr> swept_vars() const;

  /// Tells the analyzer what holds at the access.
  void enter(Analyzer& analyzer) const;
};

/// In program order. Regions are derived from these, and never stored.
std::vector<Access> accesses_of(const Stmt& stmt);
std::vector<Access> accesses_of(const Stmt& stmt, const Buffer& buffer);

/// The distinct buffers that `stmt` reads, or writes, in order of first use. A reduction step only writes.
std::vector<Buffer> buffers_read(const Stmt& stmt);
std::vector<Buffer> buffers_written(const Stmt& stmt);

/// [min, min + extent) along one dimension.
struct Span {
  Expr min;
  Expr extent;
};

/// A box around all that the accesses, to one buffer, touch while their sweeps run. Each extent is a
/// constant, or else the span is the whole dimension. It may stick out of the buffer.
std::vector<Span> region_of(const std::vector<Access>& accesses, Analyzer& analyzer);

/// The position of an element in memory, in canonical form: its coefficients are the strides.
Linear address_of(const Buffer& buffer, const Indices& indices, Analyzer& analyzer);

/// How far `address` moves for each step of `var`, if that is the same everywhere.
std::optional<Linear> stride_along(const Linear& address, const Expr& var);

}  // namespace kiln
