// fuse-threads makes a launch's loops over threads one nest, just inside its loops over groups. What stood
// outside such a loop is done by every thread if it writes registers, and otherwise by the first. Reads of
// another thread's part of a `warp` buffer become shuffles.
//
//   threads tx: A             threads tx:
//   evaluate barrier()   =>     A;  evaluate barrier()
//   y[0] = t[0]                 if tx == 0: y[0] = t[0]
#include "arith/analyzer.h"
#include "lower/gpu/passes.h"
#include "lower/gpu/threads.h"
#include "support/containers.h"

namespace kiln {
namespace {

class Fuser {
 public:
  Fuser(const Stmt& launch, const GpuLimits& limits) : group_(launch), warp_size_(limits.warp_size) {}

  Stmt run(const Stmt& stmt) {
    if (is_block_loop(stmt)) return with_body(*stmt.as<For>(), run(stmt.as<For>()->body));
    Stmt body = in_registers(strip(stmt, {}));
    for (size_t axis = 0; axis < group_.vars.size(); ++axis) {
      if (!group_.vars[axis].defined()) continue;
      const auto thread_axis = static_cast<ThreadAxis>(static_cast<size_t>(ThreadAxis::ThreadX) + axis);
      body = For{group_.vars[axis], 0, group_.extents[axis], body, LoopKind::Bound, thread_axis};
    }
    return sequence(concatenated(shared_, {body}));
  }

 private:
  Stmt strip(const Stmt& stmt, Axes entered) {
    if (const auto axis = thread_axis_of(stmt)) return strip(stmt.as<For>()->body, entered.set(*axis));
    if (const auto* alloc = stmt.as<Alloc>(); alloc != nullptr && alloc->buffer->scope == Scope::Shared) {
      shared_.emplace_back(Alloc{alloc->buffer});
      return {};
    }
    if (stmt.as<Free>() != nullptr) return {};
    const auto* store = stmt.as<Store>();
    const bool writes_memory =
        store != nullptr && store->buffer->scope != Scope::Local && store->buffer->scope != Scope::Warp;
    Expr is_first = true;
    if (const Axes others = group_.remaining(entered);
        others.any() && (writes_memory || one_thread_suffices(stmt))) {
      for (size_t axis = 0; axis < others.size(); ++axis) {
        if (others[axis]) is_first = is_first & (group_.vars[axis] == 0);
      }
      entered.set();
    }
    return guarded(is_first, map_children(stmt, [&](const Stmt& child) { return strip(child, entered); }));
  }

  /// Where in this thread's warp the thread is that has `x` for its index along x.
  Expr lane_of(const Expr& x) const {
    Expr position = x;
    int64_t stride = 1;
    for (size_t axis = 1; axis < group_.vars.size(); ++axis) {
      stride *= group_.extents[axis - 1];
      if (group_.extents[axis] > 1) position = position + group_.vars[axis] * stride;
    }
    return position % warp_size_;
  }

  /// Under a guard that only one thread passes, its own part may have come to be named by a constant.
  Stmt with_shuffles(const Stmt& stmt, Analyzer& analyzer) const {
    const auto borrow = [&](const Expr& node) {
      const bool is_borrowed = node->op == Op::Load && node->buffer()->scope == Scope::Warp &&
                               !equal(node->operands[0], group_.vars[0]) &&
                               !analyzer.can_prove(node->operands[0] == group_.vars[0]);
      return is_borrowed ? shuffle(node, lane_of(node->operands[0])) : node;
    };
    return map_children(map_own_exprs(stmt, [&](const Expr& expr) { return rewrite(expr, borrow); }),
                        analyzer, [&](const Stmt& child) { return with_shuffles(child, analyzer); });
  }

  /// Each thread keeps its own part of a warp's buffer, and gets the others' by shuffles.
  Stmt in_registers(Stmt body) const {
    const auto is_of_warp = [](const Alloc* alloc) { return alloc->buffer->scope == Scope::Warp; };
    if (std::ranges::none_of(find_all<Alloc>(body), is_of_warp)) return body;
    Analyzer analyzer;
    analyzer.bind(group_.vars[0], 0, group_.extents[0]);
    body = with_shuffles(body, analyzer);
    for (const Buffer& buffer : buffers_allocated(body)) {
      if (buffer->scope != Scope::Warp) continue;
      const Buffer own = edited(buffer, [](TensorNode& node) {
        node.shape.erase(node.shape.begin());
        node.scope = Scope::Local;
        node.alignments.clear();
      });
      body = replace_buffer(body, buffer, own,
                            [](const Indices& at) { return Indices(at.begin() + 1, at.end()); });
    }
    return body;
  }

  ThreadGroup group_;
  int64_t warp_size_;
  std::vector<Stmt> shared_;
};

}  // namespace

Function fuse_threads(const Function& function, const GpuLimits& limits) {
  return map_launches(function, [&](const Stmt& launch) {
    // Its shared buffers must stay inside a launch, even if it has but one group.
    const Stmt in_groups =
        is_block_loop(launch) || !std::ranges::any_of(ThreadGroup(launch).vars, &Expr::defined)
            ? launch
            : For{make_var("group"), 0, 1, launch, LoopKind::Bound, ThreadAxis::BlockX};
    return Fuser(launch, limits).run(in_groups);
  });
}

}  // namespace kiln
