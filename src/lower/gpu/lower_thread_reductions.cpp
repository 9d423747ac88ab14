// lower-thread-reductions gives each thread that takes steps of one reduction a partial result, and combines
// those as a tree: in a `warp` buffer where the target has shuffles, and otherwise in shared memory. This
// reorders the reduction.
//
//   threads k < 4:                     threads k < 4: part[k] = x[k]
//     reduce sum y[0] with x[k]   =>   threads k < 2: part[k] += part[k + 2]
//                                      threads k < 1: part[k] += part[k + 1]
//                                      reduce sum y[0] with part[0]
#include <bit>

#include "ir/reduction.h"
#include "lower/gpu/passes.h"
#include "lower/gpu/threads.h"
#include "lower/lower_blocks.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// A step inside a loop over threads whose target is the same for them all.
struct SharedStep {
  Stmt stmt;
  /// The loops between the two that choose the target, and the guards on them.
  std::vector<For> spatial;
  std::vector<Expr> guards;

  const Reduce& step() const { return *stmt.as<Reduce>(); }
};

std::optional<SharedStep> find_shared_step(const Stmt& stmt, const For& threads,
                                           const std::vector<Buffer>& own) {
  if (const auto* step = stmt.as<Reduce>()) {
    const auto is_own = [&](const Expr& index) { return index->reads_memory || uses(index, threads.var); };
    if (contains(own, step->buffers[0]) || std::ranges::any_of(step->indices, is_own)) return std::nullopt;
    return SharedStep{stmt};
  }
  std::optional<SharedStep> found;
  Stmt holder;
  for_each_child(stmt, [&](const Stmt& child) {
    if (found) return;
    found = find_shared_step(child, threads, own);
    holder = child;
  });
  if (!found) return found;
  if (const auto* branch = stmt.as<If>()) {
    append(found->guards, conjuncts(holder.identical(branch->then) ? branch->condition : ~branch->condition));
  }
  if (const auto* loop = stmt.as<For>()) {
    if (uses(found->step().indices, loop->var)) {
      found->spatial.insert(found->spatial.begin(), *loop);
    } else {
      std::erase_if(found->guards, [&](const Expr& guard) { return uses(guard, loop->var); });
    }
  }
  return found;
}

class Combination {
 public:
  Combination(const For& threads, const SharedStep& shared)
      : threads_(threads),
        shared_(shared),
        reducer_(*shared.step().reducer),
        count_(*threads.count.as_int()) {}

  /// With a `warp` of 1, no thread reads another's registers.
  Stmt build(int64_t warp) {
    const Tuple partials = allocate(warp > 1 ? Scope::Warp : Scope::Shared, {count_});
    in_each_thread(assign(partials, {thread()}, reducer_.identity));
    const Reduce own{shared_.step().reducer, partials, at({thread()}), shared_.step().values};
    parts_.push_back(with_body(threads_, rewrite(threads_.body, [&](const Stmt& stmt) {
                                 return stmt.identical(shared_.stmt) ? Stmt(own) : stmt;
                               })));
    const std::vector<Expr> total = warp > 1 ? combine_in_warps(partials, warp) : combine_in_memory(partials);
    const Reduce last{shared_.step().reducer, shared_.step().buffers, shared_.step().indices, total};
    parts_.push_back(for_each_result(guarded(all_of(shared_.guards), last)));
    return sequence(parts_);
  }

 private:
  using Tuple = std::vector<Buffer>;

  Expr thread() const { return threads_.var - threads_.start; }

  Tuple allocate(Scope scope, const Shape& leading) {
    return map(shared_.step().buffers, [&](const Buffer& target) {
      Buffer buffer = make_buffer(target.name() + "_part", target.dtype(),
                                  concatenated(leading, map(shared_.spatial, &For::count)), scope);
      parts_.emplace_back(Alloc{buffer});
      return buffer;
    });
  }

  Indices at(const Indices& leading) const {
    return concatenated(leading, map(shared_.spatial, [](const For& loop) { return loop.var - loop.start; }));
  }

  std::vector<Expr> read(const Tuple& tuple, const Indices& leading) const {
    return map(tuple, [&](const Buffer& buffer) { return buffer(at(leading)); });
  }

  Stmt assign(const Tuple& tuple, const Indices& leading, const std::vector<Expr>& values) const {
    std::vector<Stmt> stores;
    for (size_t i = 0; i < tuple.size(); ++i) stores.emplace_back(Store{tuple[i], at(leading), values[i]});
    return sequence(stores);
  }

  Stmt for_each_result(Stmt body) const {
    for (size_t i = shared_.spatial.size(); i-- > 0;) body = with_body(shared_.spatial[i], body);
    return fresh_copy(body);
  }

  void in_each_thread(const Stmt& body) {
    parts_.push_back(fresh_copy(with_body(threads_, for_each_result(body))));
  }

  std::vector<Expr> combine_in_memory(const Tuple& partials) {
    for (auto half = static_cast<int64_t>(std::bit_ceil<uint64_t>(count_)) / 2; half > 0; half /= 2) {
      const Reduce step{shared_.step().reducer, partials, at({thread()}), read(partials, {thread() + half})};
      in_each_thread(guarded(thread() < std::min(half, count_ - half), step));
    }
    return read(partials, {0});
  }

  std::vector<Expr> combine_in_warps(Tuple partials, int64_t warp) {
    for (int64_t distance = std::min(count_, warp) / 2; distance > 0; distance /= 2) {
      const Tuple next = allocate(Scope::Warp, {count_});
      in_each_thread(assign(next, {thread()},
                            reducer_(read(partials, {thread()}), read(partials, {thread() ^ distance}))));
      partials = next;
    }
    // The guards of the last step must not keep a thread from a shuffle, so the total is fetched first.
    const Tuple total = allocate(Scope::Local, {});
    if (count_ <= warp) {
      parts_.push_back(for_each_result(assign(total, {}, read(partials, {0}))));
      return read(total, {});
    }
    const Tuple of_warps = allocate(Scope::Shared, {count_ / warp});
    in_each_thread(
        guarded(thread() % warp == 0, assign(of_warps, {thread() / warp}, read(partials, {thread()}))));
    const Expr other = make_var("warp");
    const Reduce step{shared_.step().reducer, total, at({}), read(of_warps, {other})};
    parts_.push_back(for_each_result(sequence(
        {identity_stores(reducer_, total, at({})), For{other, 0, count_ / warp, step, LoopKind::Unrolled}})));
    return read(total, {});
  }

  const For& threads_;
  const SharedStep& shared_;
  const Reducer& reducer_;
  int64_t count_;
  std::vector<Stmt> parts_;
};

/// `all_arrive` says whether every thread of the group gets to the statement.
Stmt lower(const Stmt& original, const ThreadGroup& group, int64_t warp, bool all_arrive) {
  const auto axis = thread_axis_of(original);
  const bool is_whole = !axis || is_int(original.as<For>()->count, group.extents[*axis]);
  all_arrive = all_arrive && is_whole && original.as<If>() == nullptr;
  Stmt stmt =
      map_children(original, [&](const Stmt& child) { return lower(child, group, warp, all_arrive); });
  if (!axis) return stmt;

  const For& threads = *stmt.as<For>();
  auto shared = find_shared_step(threads.body, threads, buffers_allocated(stmt));
  if (!shared || threads.count.as_int() < 2) return stmt;
  std::erase_if(shared->guards, [&](const Expr& guard) { return uses(guard, threads.var); });
  const bool shuffles =
      axis == 0 && all_arrive && is_int(threads.start, 0) && group.fills_warps(warp) &&
      std::ranges::none_of(shared->spatial, [](const For& loop) { return loop.axis.has_value(); });
  // The loop may hold another such step.
  return map_children(Combination(threads, *shared).build(shuffles ? warp : 1), [&](const Stmt& part) {
    const bool is_same_loop = part.as<For>() != nullptr && part.as<For>()->id() == threads.id();
    return is_same_loop ? lower(part, group, warp, all_arrive) : part;
  });
}

}  // namespace

Function lower_thread_reductions(const Function& function, const GpuLimits& limits) {
  return map_launches(function.with_body(without_blocks(function.body)), [&](const Stmt& launch) {
    return lower(launch, ThreadGroup(launch), limits.warp_size, true);
  });
}

}  // namespace kiln
