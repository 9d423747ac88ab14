#pragma once

#include <functional>

#include "ir/stmt.h"
#include "ops/indexing/sort.h"
#include "support/function_ref.h"

namespace kiln::ops {

/// Whether key `a` comes before key `b`. NaN is the largest value.
Expr precedes(const Expr& a, const Expr& b, Order order);

/// For each block of 64 keys in a line, the one that comes first in the order. A vectorised reduction finds
/// those, so a serial procedure that looks for keys beyond a threshold can pass over most blocks.
class BlockBests {
 public:
  static constexpr int64_t kBlock = 64;
  using Test = FunctionRef<Expr(const Expr& key)>;

  BlockBests(Tensor keys, Order order);

  Expr block_count() const;
  /// False only if no key of the block passes. The test must be a threshold: if a key passes, so does any
  /// better one.
  Expr is_promising(const Indices& line, const Expr& block, Test passes) const;
  /// Runs `body` for each position whose key passes, in rising order.
  Stmt for_each_passing(const Indices& line, Test passes, FunctionRef<Stmt(const Expr& position)> body) const;

 private:
  Tensor keys_;
  Tensor bests_;
};

/// A binary heap inside a procedure. It holds positions in one line of keys, in the first places of a line of
/// `items`. Keys that are equal go by their positions.
struct Heap {
  Tensor keys;
  Tensor items;
  Indices line;
  Order order;
  /// Whether the root is the position that comes first, or the one that comes last.
  bool has_first_on_top;

  Expr at(const Expr& place) const;
  Expr key_of(const Expr& position) const;
  Stmt put(const Expr& place, const Expr& position) const;

  /// Makes a heap of the first `size` places.
  Stmt arrange(const Expr& size) const;
  /// Replaces the root.
  Stmt replace_top(const Expr& position, const Expr& size) const { return sink(position, 0, size); }
  /// Takes the root away, and leaves the last of `size` places free.
  Stmt pop(const Expr& size) const { return replace_top(at(size - 1), size - 1); }

  /// Sift-down: puts a position in the subtree whose root, at `start`, is free.
  Stmt sink(const Expr& position, const Expr& start, const Expr& size) const;
};

}  // namespace kiln::ops
