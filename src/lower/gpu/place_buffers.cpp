// place-buffers settles where each buffer inside a launch lives. One that no two threads share goes to
// registers, even if it is allocated outside their loops, so a tile of sums can outlive the loops that work
// on it. One that threads share goes to shared memory, and one that is too large for either to global memory.
// A `local` buffer that threads share is an error.
#include "lower/gpu/passes.h"
#include "lower/gpu/threads.h"
#include "schedule/dependence.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// More than this for one thread is better in global memory, unless the schedule says otherwise.
constexpr int64_t kMaxPrivateBytes = 2048;
/// A symbolic extent with a bound up to this is replaced by that bound.
constexpr int64_t kMaxBoundedExtent = 1 << 16;

class Placer {
 public:
  Placer(const Stmt& launch, const GpuLimits& limits) : group_(launch), limits_(limits) {}

  Stmt run(const Stmt& launch) {
    const Stmt placed = place_all(launch);
    return sequence(concatenated(temporaries_, {placed}));
  }

 private:
  Stmt place_all(const Stmt& original) {
    const auto* loop = original.as<For>();
    const bool is_bound = loop != nullptr && loop->axis;
    if (is_bound) bound_.push_back(original);
    Stmt stmt = map_children(original, analyzer_, [&](const Stmt& child) { return place_all(child); });
    if (is_bound) bound_.pop_back();
    if (stmt.as<Sequence>() == nullptr) return stmt;
    for (const Stmt& part : statements_of(stmt)) {
      if (const auto* alloc = part.as<Alloc>()) stmt = place(stmt, alloc->buffer);
    }
    return stmt;
  }

  Axes entered() const {
    Axes axes;
    for (const Stmt& loop : filter(bound_, thread_axis_of)) axes.set(*thread_axis_of(loop));
    return axes;
  }

  static Stmt with_copies_for(const Stmt& scope, const Buffer& buffer, const std::vector<Stmt>& loops) {
    return with_copies(scope, buffer, map(loops, [](const Stmt& loop) {
                         return Axis{loop.as<For>()->var, loop.as<For>()->start + loop.as<For>()->count};
                       }));
  }

  /// A shared buffer that is allocated inside loops over threads needs a copy for each of those threads. The
  /// copies along x are padded to start in different banks.
  Stmt with_shared_copies(const Stmt& scope, const Buffer& buffer) const {
    const std::vector<Stmt> threads = filter(bound_, thread_axis_of);
    const Stmt copied = with_copies_for(scope, buffer, threads);
    const auto along_x = std::ranges::find(threads, size_t{0}, thread_axis_of);
    if (limits_.warp_size == 1 || along_x == threads.end() || group_.extents[0] == 1 || buffer.rank() == 0)
      return copied;
    const auto allocs = find_all<Alloc>(copied);
    const Buffer copies = (*std::ranges::find(allocs, buffer, &Alloc::buffer))->buffer;
    // An odd number of accesses apart, where one access is an element or a vector of 16 bytes.
    const int64_t access = buffer.rank() == 1 ? 1 : 16 / size_of(buffer.dtype());
    return replace_buffer(
        copied, copies, edited(copies, [&](TensorNode& node) {
          node.alignments.push_back({static_cast<size_t>(along_x - threads.begin()), 2 * access, access});
        }));
  }

  /// Whether threads that differ along the axis can do without each other's elements: because each has its
  /// own, or because they would all write the same.
  bool is_private_along(size_t axis, std::vector<Access> accesses) {
    const Expr& thread = group_.vars[axis];
    const auto is_inside = [&](const Access& access) { return uses(access.swept_vars(), thread); };
    if (std::ranges::none_of(filter(accesses, &Access::writes), is_inside)) return true;
    if (!std::ranges::all_of(accesses, is_inside)) return false;
    for (Access& access : accesses) {
      std::erase_if(access.sweeps, [&](const Sweep& sweep) { return equal(sweep.var, thread); });
    }
    const For loop{thread, 0, group_.extents[axis]};
    std::vector<Access> unguarded = accesses;
    for (Access& access : unguarded) access.conditions.clear();
    return iterations_are_disjoint(loop, unguarded, analyzer_) ||
           iterations_are_disjoint(loop, accesses, analyzer_);
  }

  bool is_private(const Stmt& scope, const Buffer& buffer, Axes axes) {
    const std::vector<Access> accesses = accesses_of(scope, buffer);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis] && !is_private_along(axis, accesses)) return false;
    }
    return true;
  }

  bool suits_warps(const Stmt& scope, const Buffer& buffer) {
    const auto keeps_to_its_warp = [&](const Access& access) {
      const Expr& owner = access.indices[0];
      const bool is_inside = uses(access.swept_vars(), group_.vars[0]);
      if (is_inside && equal(owner, group_.vars[0])) return true;
      const bool flips_low_bits = owner->op == Op::Xor && equal(owner->operands[0], group_.vars[0]) &&
                                  owner->operands[1].as_int() >= 0 &&
                                  owner->operands[1].as_int() < limits_.warp_size;
      return !access.writes() && (group_.extents[0] <= limits_.warp_size || flips_low_bits);
    };
    return group_.fills_warps(limits_.warp_size) && group_.remaining(entered())[0] && buffer.rank() > 0 &&
           is_int(buffer.shape()[0], group_.extents[0]) &&
           std::ranges::all_of(accesses_of(scope, buffer), keeps_to_its_warp) &&
           is_private(scope, buffer, group_.remaining(entered().set(0)));
  }

  Scope scope_for(const Stmt& scope, const Buffer& buffer) {
    const Axes axes = group_.remaining(entered());
    if (is_texture(buffer)) {
      fail(
          "'{}' is a texture, so one kernel must write it and others read it\n"
          "  hint: do not compute it inside the loops of its consumer",
          buffer.name());
    }
    if (buffer->scope == Scope::Warp) return suits_warps(scope, buffer) ? Scope::Warp : Scope::Shared;
    if (buffer->scope == Scope::Shared) return Scope::Shared;
    const bool is_own = is_private(scope, buffer, axes);
    if (buffer->scope == Scope::Local && !is_own) {
      fail(
          "'{}' is local, but a thread may use elements that another writes\n"
          "  hint: make it shared, or bind the loops of its producer and of its consumers alike",
          buffer.name());
    }
    if (buffer->scope == Scope::Local) return Scope::Local;
    const auto elements = element_count(buffer.shape()).as_int();
    const int64_t room = axes.none() ? kMaxPrivateBytes : limits_.shared_bytes;
    if (!elements || *elements > room / size_of(buffer.dtype())) return Scope::Global;
    return is_own ? Scope::Local : Scope::Shared;
  }

  Stmt place(Stmt scope, const Buffer& original) {
    // On the chip, a buffer has the size that serves every run.
    Buffer buffer = edited(original, [&](TensorNode& node) {
      for (Expr& extent : node.shape) {
        const int64_t most = Analyzer().range(extent).max;
        if (most <= kMaxBoundedExtent) extent = int_constant(DType::I64, std::max<int64_t>(most, 1));
      }
    });
    buffer = edited(buffer, [&](TensorNode& node) { node.scope = scope_for(scope, buffer); });
    scope = replace_buffer(scope, original, buffer);
    if (buffer->scope == Scope::Shared) return with_shared_copies(scope, buffer);
    if (buffer->scope != Scope::Global) return scope;

    std::vector<Stmt> rest;
    for (const Stmt& part : statements_of(with_copies_for(scope, buffer, bound_))) {
      if (const auto* alloc = part.as<Alloc>(); alloc != nullptr && alloc->buffer == buffer) {
        temporaries_.emplace_back(Alloc{alloc->buffer});
      } else if (part.as<Free>() == nullptr || part.as<Free>()->buffer != buffer) {
        rest.push_back(part);
      }
    }
    return sequence(rest);
  }

  ThreadGroup group_;
  const GpuLimits& limits_;
  Analyzer analyzer_;
  /// The loops over groups and threads around the statement at hand.
  std::vector<Stmt> bound_;
  std::vector<Stmt> temporaries_;
};

}  // namespace

Function place_buffers(const Function& function, const GpuLimits& limits) {
  return map_launches(function, [&](const Stmt& launch) { return Placer(launch, limits).run(launch); });
}

}  // namespace kiln
