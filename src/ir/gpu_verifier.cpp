// What a GPU asks of each launch, beyond being well formed:
//
//   - Every block and store is under a bound loop.
//   - The threads of a group, and its shared memory, are constant and within the target's limits.
//   - A local buffer has a constant size.
//   - No barrier or collective operation is under a condition or a loop count that differs between threads.
#include <map>

#include "ir/shared_layout.h"
#include "ir/traverse.h"
#include "ir/verifier.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// What is known on the way down to a statement.
struct Context {
  bool is_bound = false;
  /// Some threads of a group get here and others do not.
  bool diverges = false;
  /// The variables whose values differ between the threads of a group.
  std::vector<Expr> varying;

  bool varies(const Expr& expr) const { return expr->reads_memory || uses_any(expr, varying); }
};

class GpuVerifier {
 public:
  explicit GpuVerifier(const GpuLimits& limits) : limits_(limits) {}

  /// Each statement at the top of a function is a launch of its own.
  std::optional<Fault> run(const Function& function) {
    for (const Stmt& launch : statements_of(function.body)) {
      threads_.clear();
      shared_ = lay_out_shared(launch, limits_.overlays_shared);
      if (auto fault = check_all(launch, {})) return fault;
    }
    return std::nullopt;
  }

 private:
  std::optional<Fault> check_all(const Stmt& body, Context context) {
    for (const Stmt& stmt : statements_of(body)) {
      if (const std::string reason = objection(stmt, context); !reason.empty()) return Fault{stmt, reason};
      std::optional<Fault> fault;
      for_each_child(
          stmt, [&](const Stmt& child) { fault = fault ? fault : check_all(child, inside(stmt, context)); });
      if (fault) return fault;
      const auto* let = stmt.as<Let>();
      if (let != nullptr && let->value.defined() && context.varies(let->value)) {
        context.varying.push_back(let->var);
      }
    }
    return std::nullopt;
  }

  static Context inside(const Stmt& stmt, Context context) {
    if (const auto* branch = stmt.as<If>()) context.diverges |= context.varies(branch->condition);
    if (const auto* loop = stmt.as<For>()) {
      context.is_bound |= loop->axis.has_value();
      context.diverges |= context.varies(loop->count);
      if (context.varies(loop->start) || (loop->axis && is_thread_axis(*loop->axis))) {
        context.varying.push_back(loop->var);
      }
    }
    if (const auto* block = stmt.as<Block>()) {
      context.diverges |= context.varies(block->predicate);
      for (size_t i = 0; i < block->bindings.size(); ++i) {
        if (context.varies(block->bindings[i])) context.varying.push_back(block->iterators[i].var);
      }
    }
    return context;
  }

  static bool skips_collective(const Stmt& stmt, const Context& context) {
    const auto holds_one = [](const Expr& expr) {
      bool found = false;
      walk(expr, [&](const Expr& node) { found |= has(node->op, OpFlag::Collective); });
      return found;
    };
    const auto* store = stmt.as<Store>();
    const bool diverges = context.diverges || (store != nullptr && store->mask.defined());
    bool skips = false;
    for_each_own_expr(stmt, [&](const Expr& expr) {
      if (!holds_one(expr)) return;
      walk(expr,
           [&](const Expr& node) { skips |= diverges || (node->op == Op::IfThenElse && holds_one(node)); });
    });
    return skips;
  }

  std::string objection(const Stmt& stmt, const Context& context) {
    const bool works =
        stmt.as<Block>() != nullptr || stmt.as<Store>() != nullptr || stmt.as<Reduce>() != nullptr;
    if (works && !context.is_bound) return "it is not under a loop that is bound to blocks or threads";
    const auto* evaluate = stmt.as<Evaluate>();
    if (evaluate != nullptr && evaluate->value->op == Op::Barrier && context.diverges) {
      return "only some threads of a group reach this barrier";
    }
    if (skips_collective(stmt, context)) {
      return "only some threads of a warp reach an operation of the whole warp";
    }
    if (const auto* loop = stmt.as<For>(); loop != nullptr && loop->axis && is_thread_axis(*loop->axis)) {
      return count_threads(*loop->axis, loop->count);
    }
    const auto* alloc = stmt.as<Alloc>();
    if (alloc == nullptr || !context.is_bound) return "";
    if (alloc->buffer->scope == Scope::Shared) return count_shared(alloc->buffer);
    const bool is_sized = alloc->buffer->scope != Scope::Local || static_shape(alloc->buffer.shape());
    return is_sized ? "" : "the size of a local buffer must be constant";
  }

  std::string count_threads(ThreadAxis axis, const Expr& count) {
    const auto fixed = count.as_int();
    if (!fixed) return "the number of threads in a group must be constant";
    threads_[axis] = std::max(threads_[axis], *fixed);
    const int64_t total = checked_product(map(threads_, [](const auto& entry) { return entry.second; }));
    if (total <= limits_.max_threads) return "";
    return fmt::format("a group would have {} threads, but the target allows {}", total, limits_.max_threads);
  }

  std::string count_shared(const Buffer& buffer) const {
    const auto bytes = bytes_of(buffer).as_int();
    if (!bytes) return "the size of a shared buffer must be constant";
    if (shared_.offsets.at(buffer) + *bytes <= limits_.shared_bytes) return "";
    return fmt::format("shared memory would be {} bytes, but the target allows {}", shared_.bytes,
                       limits_.shared_bytes);
  }

  GpuLimits limits_;
  std::map<ThreadAxis, int64_t> threads_;
  SharedLayout shared_;
};

}  // namespace

std::optional<Fault> find_gpu_fault(const Function& function, const GpuLimits& limits) {
  if (auto fault = find_fault(function)) return fault;
  return GpuVerifier(limits).run(function);
}

}  // namespace kiln
