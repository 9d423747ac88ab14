// insert-barriers makes explicit what the end of a loop over threads has meant so far: that they have all
// finished. Once those loops are fused, a barrier must stand wherever that mattered, which is between two
// uses of shared or global memory of which one is a write, from one iteration to the next too.
//
//   threads tx: t[tx] = x[tx]             threads tx: t[tx] = x[tx]
//   threads tx: y[tx] = t[31 - tx]   =>   evaluate barrier()
//                                         threads tx: y[tx] = t[31 - tx]
//
// Different slots of a double or pipelined buffer need no barrier between them. An extra one is added where
// it lets a large shared array take the place of another.
#include "arith/access.h"
#include "lower/gpu/passes.h"
#include "lower/gpu/ring.h"
#include "lower/gpu/threads.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// What has been touched since the last barrier.
using Pending = std::vector<Access>;

class BarrierInserter {
 public:
  BarrierInserter(const Stmt& launch, const GpuLimits& limits)
      : group_(launch), written_(buffers_written(launch)), overlays_(limits.overlays_shared) {}

  Stmt run(const Stmt& stmt, Axes entered, Pending& pending) {
    if (is_barrier(stmt)) pending.clear();
    if (entered.none() && could_overlay(stmt, pending)) {
      pending.clear();
      return sequence({Evaluate{barrier()}, stmt});
    }
    if (const auto axis = thread_axis_of(stmt)) entered.set(*axis);
    const auto inside = [&](Pending& own) {
      return [&, entered](const Stmt& child) { return run(child, entered, own); };
    };
    const auto* loop = stmt.as<For>();
    // One barrier ahead of a loop that only reads serves all its iterations.
    const bool only_reads =
        loop != nullptr && !loop->axis && std::ranges::none_of(shared_accesses(stmt), &Access::writes);
    const bool is_one_step = only_reads || group_.remaining(entered).none() || one_thread_suffices(stmt) ||
                             (loop != nullptr && loop->kind == LoopKind::Vector);
    if (!is_one_step && (stmt.as<Sequence>() != nullptr || (loop != nullptr && loop->axis))) {
      return map_children(stmt, inside(pending));
    }
    if (!is_one_step && loop != nullptr && !(loop->start + loop->count)->reads_memory) {
      // A second pass finds what one iteration leaves to the next. There may be no iteration at all.
      const Pending before = pending;
      const Stmt once = in_loop(stmt, *loop, inside(pending), pending);
      Stmt twice = in_loop(once, *loop, inside(pending), pending);
      if (loop->count.as_int() < 1) append(pending, before);
      return twice;
    }

    const Pending own = shared_accesses(stmt);
    const bool must_wait = std::ranges::any_of(own, [&](const Access& access) {
      return std::ranges::any_of(pending, [&](const Access& earlier) { return conflict(earlier, access); });
    });
    if (must_wait) pending.clear();
    Stmt result = stmt;
    if (!is_one_step) {
      result = map_children(stmt, [&](const Stmt& child) {
        Pending within;
        const Stmt once = run(child, entered, within);
        return loop == nullptr ? once : run(once, entered, within = after_iteration(within, *loop));
      });
    }
    append(pending, own);
    return must_wait ? sequence({Evaluate{barrier()}, result}) : result;
  }

 private:
  /// Whether it allocates a large array after the reading of another. Behind a barrier, it may take the
  /// other's place.
  bool could_overlay(const Stmt& stmt, const Pending& pending) const {
    static constexpr int64_t kLargeArray = 2 << 10;
    const auto is_large = [](const Buffer& array) {
      return array->scope == Scope::Shared && bytes_of(array).as_int() >= kLargeArray;
    };
    const auto reads_large = [&](const Access& access) {
      return !access.writes() && is_large(access.buffer);
    };
    return overlays_ && counters_.empty() && stmt.as<Alloc>() != nullptr &&
           is_large(stmt.as<Alloc>()->buffer) && std::ranges::any_of(pending, reads_large);
  }

  /// An index means nothing once its loop has moved on. Those of the loops around it still hold.
  static Pending after_iteration(Pending pending, const For& loop) {
    for (Access& access : pending) {
      for (Expr& index : access.indices) {
        if (index.defined() && uses(index, loop.var)) index = {};
      }
    }
    return pending;
  }

  Stmt in_loop(const Stmt& stmt, const For& loop, StmtRewrite rewrite, Pending& pending) {
    counters_.push_back(loop.var);
    Stmt result = map_children(stmt, rewrite);
    counters_.pop_back();
    pending = after_iteration(pending, loop);
    return result;
  }

  Pending shared_accesses(const Stmt& stmt) const {
    return filter(accesses_of(stmt), [&](const Access& access) {
      const Scope scope = access.buffer->scope;
      return scope != Scope::Local && scope != Scope::Warp && contains(written_, access.buffer);
    });
  }

  /// Slots of a ring are constants, or follow a counter that all threads share.
  bool are_other_slots(const Expr& a, const Expr& b, const Expr& slots) const {
    if (!a.defined() || !b.defined()) return false;
    const auto is_counter = [&](const Expr& var) { return uses(counters_, var); };
    return slots_ahead(a, b, slots) > 0 && std::ranges::all_of(variables_of(a), is_counter);
  }

  bool conflict(const Access& a, const Access& b) const {
    if (a.buffer != b.buffer || (!a.writes() && !b.writes())) return false;
    for (size_t i = 0; i < std::min(a.indices.size(), b.indices.size()); ++i) {
      if (are_other_slots(a.indices[i], b.indices[i], a.buffer.shape()[i])) return false;
    }
    return true;
  }

  ThreadGroup group_;
  std::vector<Buffer> written_;
  bool overlays_;
  /// The variables of the serial loops that the whole group is in.
  std::vector<Expr> counters_;
};

}  // namespace

Function insert_barriers(const Function& function, const GpuLimits& limits) {
  return map_launches(function, [&](const Stmt& launch) {
    Pending pending;
    return BarrierInserter(launch, limits).run(launch, {}, pending);
  });
}

}  // namespace kiln
