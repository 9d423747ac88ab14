#pragma once

#include <array>
#include <bitset>

#include "ir/traverse.h"

namespace kiln {

/// Some of x, y and z.
using Axes = std::bitset<3>;

/// 0, 1 or 2, if the statement is a loop over threads.
std::optional<size_t> thread_axis_of(const Stmt& stmt);
bool is_block_loop(const Stmt& stmt);

/// Whether one thread can do all of a branch or a loop that stands outside a loop over threads: it has no
/// such loop inside, leaves nothing in registers, and reads those of no other thread.
bool one_thread_suffices(const Stmt& stmt);

/// The threads of a launch's groups: along each axis, as many as its longest loop has.
struct ThreadGroup {
  std::array<int64_t, 3> extents = {1, 1, 1};
  /// The variable of the first loop along each axis, which after `align_threads` is that of them all.
  std::array<Expr, 3> vars;

  explicit ThreadGroup(const Stmt& launch);

  int64_t size() const { return extents[0] * extents[1] * extents[2]; }
  /// The axes that have more than one thread, and are not among `entered`.
  Axes remaining(Axes entered) const;
  /// Whether the threads along x make whole warps, or whole warps are made of such rows.
  bool fills_warps(int64_t warp_size) const;
};

/// Rewrites each statement at the top of the function that is no allocation.
Function map_launches(const Function& function, StmtRewrite rewrite);

/// A copy of `buffer` for each point of `axes`, in `scope`, where it is allocated or not.
Stmt with_copies(const Stmt& scope, const Buffer& buffer, const std::vector<Axis>& axes);

inline bool is_barrier(const Stmt& stmt) {
  return stmt.as<Evaluate>() != nullptr && stmt.as<Evaluate>()->value->op == Op::Barrier;
}

}  // namespace kiln
