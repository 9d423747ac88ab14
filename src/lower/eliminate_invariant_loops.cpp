// eliminate-invariant-loops runs once a loop whose iterations all do the same, as happens when a broadcast is
// fused with a smaller output.
//
//   for k in range(n): y[0] = x[0]   =>   if 1 <= n: y[0] = x[0]
//
// It works from the innermost loop outwards. A loop is invariant when two things hold:
//
//   1. Its variable reaches no index, value, bound or condition, even through a let or an iterator. It may
//      stand in a guard around the whole body that holds at the first step if at any, as `k * 16 + t < 60`.
//   2. Its body is idempotent: no reduction, call or barrier, and no read of what an earlier iteration wrote.
//
// A loop that is bound to GPU threads or blocks stays, and only its first index runs the body. For that, the
// body must write no memory that each of them owns (local; under blocks, shared too), and nothing outside the
// loop may read what it writes.
#include "lower/carry.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "schedule/dependence.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Whether one of `vars` decides anything, directly or through a let or an iterator.
bool reaches(const Stmt& body, std::vector<Expr> vars) {
  for (const Stmt& stmt : statements_of(body)) {
    bool found = false;
    if (const auto* let = stmt.as<Let>()) {
      if (let->value.defined() && uses_any(let->value, vars)) vars.push_back(let->var);
    } else if (const auto* block = stmt.as<Block>()) {
      found = uses_any(block->predicate, vars);
      for (size_t i = 0; i < block->bindings.size(); ++i) {
        if (uses_any(block->bindings[i], vars)) vars.push_back(block->iterators[i].var);
      }
    } else {
      for_each_own_expr(stmt, [&](const Expr& expr) { found = found || uses_any(expr, vars); });
    }
    for_each_child(stmt, [&](const Stmt& child) { found = found || reaches(child, vars); });
    if (found) return true;
  }
  return false;
}

/// Running the body again changes nothing if all that it reads is either never written by it, or
/// written afresh by an earlier statement.
bool is_idempotent(const Stmt& body, const Expr& guard, Analyzer& analyzer) {
  const auto is_impure = [](const Evaluate* statement) {
    return statement->value->op != Op::Prefetch && has(statement->value->op, OpFlag::Statement);
  };
  if (!find_all<Reduce>(body).empty() || holds_init(body) ||
      std::ranges::any_of(find_all<Evaluate>(body), is_impure)) {
    return false;
  }
  const std::vector<Buffer> own = buffers_allocated(body);
  const std::vector<Buffer> written =
      filter(buffers_written(body), [&](const Buffer& buffer) { return !contains(own, buffer); });
  std::vector<Access> earlier;
  for (const Stmt& stmt : concatenated({Evaluate{guard}}, statements_of(body))) {
    const std::vector<Access> accesses = accesses_of(stmt);
    for (const Access& read : accesses) {
      if (read.kind != Access::Kind::Read || !contains(written, read.buffer)) continue;
      const auto refreshes = [&](const Access& write) {
        return write.buffer == read.buffer && covers(write, read, analyzer);
      };
      if (std::ranges::none_of(earlier, refreshes)) return false;
    }
    append(earlier, filter(accesses, &Access::writes));
  }
  return true;
}

/// The condition round the whole of a body, and what it guards.
std::pair<Expr, Stmt> take_guard(const Stmt& body) {
  if (const auto* branch = body.as<If>(); branch != nullptr && branch->otherwise.empty()) {
    const auto [inner, rest] =
        branch->then.as<If>() != nullptr && branch->then.as<If>()->condition->reads_memory
            ? std::pair(Expr(true), branch->then)
            : take_guard(branch->then);
    return {branch->condition & inner, rest};
  }
  if (const auto* block = body.as<Block>(); block != nullptr && !block->predicate->reads_memory) {
    Block unguarded = *block;
    unguarded.predicate = true;
    return {block->predicate, unguarded};
  }
  return {true, body};
}

class Eliminator {
 public:
  explicit Eliminator(const Function& function) : function_(function) {}

  Stmt run(const Stmt& original) {
    Stmt stmt = map_children(original, analyzer_, [&](const Stmt& child) { return run(child); });
    const auto* loop = stmt.as<For>();
    if (loop == nullptr || !is_invariant(*loop)) return stmt;
    if (!loop->axis) {
      const Expr runs = analyzer_.simplify(loop->count > 0);
      return guarded(runs, with_values(body_without_loop(*loop), {{loop->var, loop->start}}));
    }
    // Threads cannot be removed, only left idle.
    if (!one_may_act_for_all(*loop, original) || is_only_first(*loop)) return stmt;
    return with_body(*loop, guarded(loop->var == loop->start, loop->body));
  }

 private:
  bool is_invariant(const For& loop) {
    const auto [guard, body] = take_guard(loop.body);
    if (reaches(body, {loop.var}) || loop.start->reads_memory) return false;
    const Analyzer::Scope scope(analyzer_);
    analyzer_.bind(loop);
    if (!is_idempotent(body, guard, analyzer_)) return false;
    // If any step runs the body, the first must.
    const Expr varying =
        all_of(filter(conjuncts(guard), [&](const Expr& part) { return uses(part, loop.var); }));
    analyzer_.assume(guard);
    return analyzer_.can_prove(substitute(varying, {{loop.var, loop.start}}));
  }

  bool is_only_first(const For& loop) {
    const Analyzer::Scope scope(analyzer_);
    analyzer_.bind(loop);
    analyzer_.assume(take_guard(loop.body).first);
    return analyzer_.can_prove(loop.var == loop.start);
  }

  /// No other thread may need what the body writes: neither a copy of its own, nor one to read
  /// unsynchronised.
  bool one_may_act_for_all(const For& loop, const Stmt& original) const {
    const auto reads_in = [](const Stmt& stmt, const Buffer& buffer) {
      return std::ranges::count_if(accesses_of(stmt, buffer),
                                   [](const Access& access) { return access.kind != Access::Kind::Write; });
    };
    return std::ranges::none_of(buffers_written(loop.body), [&](const Buffer& buffer) {
      const bool is_owned =
          buffer->scope == Scope::Local || (buffer->scope == Scope::Shared && is_block_axis(*loop.axis));
      return is_owned || reads_in(function_.body, buffer) > reads_in(original, buffer);
    });
  }

  const Function& function_;
  Analyzer analyzer_;
};

}  // namespace

Function eliminate_invariant_loops(const Function& function) {
  return function.with_body(Eliminator(function).run(function.body));
}

}  // namespace kiln
