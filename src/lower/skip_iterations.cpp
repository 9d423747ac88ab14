// skip-iterations runs an iteration only if its results will be read. It takes a serial or parallel loop of
// several statements, whose results are all read later under one condition on data that is known before the
// loop. This is how attention passes over the blocks of keys that a mask hides.
//
//   for b in range(8):                                  for b in range(8):
//     A;  part[b] = e                              =>     if seen[b]: A;  part[b] = e
//   for b in range(8):                                  for b in range(8):
//     y[b] = if_then_else(seen[b], part[b], 0.0)          y[b] = if_then_else(seen[b], part[b], 0.0)
#include "arith/access.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Restates the condition of a read for the element that a write names: `seen[j]`, on a read of `part[j]`,
/// is `seen[b]` for a write of `part[b]`. Nothing, if it uses loop variables other than through the indices.
std::optional<Expr> for_element(const Expr& condition, const Access& read, const Access& write) {
  bool is_by_indices = true;
  const Expr moved = rewrite_top_down(condition, [&](const Expr& node, ExprRewrite recurse) {
    const size_t axis = is_const(node) ? read.indices.size() : index_of(read.indices, node);
    if (axis < read.indices.size()) return write.indices[axis];
    is_by_indices &= node->op != Op::Var || is_dim(node);
    return map_operands(node, recurse);
  });
  return is_by_indices ? std::optional(moved) : std::nullopt;
}

class IterationSkipper {
 public:
  /// `parts` are those of a sequence, and the loop is the one at `position`.
  IterationSkipper(const std::vector<Stmt>& parts, size_t position)
      : loop_(*parts[position].as<For>()),
        inside_(accesses_of(loop_.body)),
        after_(accesses_of(sequence({parts.begin() + static_cast<ptrdiff_t>(position) + 1, parts.end()}))),
        temporaries_(buffers_allocated(loop_.body)),
        changed_(buffers_written(sequence({parts.begin() + static_cast<ptrdiff_t>(position), parts.end()}))) {
    for (const Stmt& part : std::span(parts).first(position)) {
      if (const auto* alloc = part.as<Alloc>();
          alloc != nullptr && alloc->buffer->buffering == Buffering::Single) {
        locals_.push_back(alloc->buffer);
      }
    }
  }

  std::optional<Expr> find_guard() const {
    const auto outlives = [&](const Access& use) {
      return use.writes() && !contains(temporaries_, use.buffer);
    };
    const std::vector<Access> writes = filter(inside_, outlives);
    const auto is_local = [&](const Access& write) { return contains(locals_, write.buffer); };
    if (writes.empty() || !std::ranges::all_of(writes, is_local)) return std::nullopt;
    const auto read = std::ranges::find(after_, writes[0].buffer, &Access::buffer);
    if (read == after_.end()) return std::nullopt;

    for (const Expr& condition : read->conditions) {
      const auto guard = condition->reads_memory ? for_element(condition, *read, writes[0]) : std::nullopt;
      const auto is_covered = [&](const Access& write) { return covers(*guard, write); };
      if (guard && is_known_beforehand(*guard) && std::ranges::all_of(writes, is_covered)) return guard;
    }
    return std::nullopt;
  }

 private:
  bool is_known_beforehand(const Expr& guard) const {
    return std::ranges::none_of(loads_of(guard),
                                [&](const Expr& load) { return contains(changed_, load->buffer()); });
  }

  /// Whether nothing that runs reads what the write would leave, where the guard is false.
  bool covers(const Expr& guard, const Access& write) const {
    const auto is_guarded = [&](const Access& use) {
      return use.buffer != write.buffer || std::ranges::any_of(use.conditions, [&](const Expr& condition) {
               const auto moved = for_element(condition, use, write);
               return moved && equal(*moved, guard);
             });
    };
    const auto is_skipped_too = [&](const Access& use) {
      const auto moved = use.buffer == write.buffer ? for_element(guard, write, use) : guard;
      return moved && equal(*moved, guard);
    };
    return !uses_any(guard, write.swept_vars()) && std::ranges::all_of(after_, is_guarded) &&
           std::ranges::all_of(inside_, is_skipped_too);
  }

  const For& loop_;
  const std::vector<Access> inside_;
  const std::vector<Access> after_;
  const std::vector<Buffer> temporaries_;
  const std::vector<Buffer> changed_;
  /// The plain buffers that the sequence allocates ahead of the loop, which nothing outside it can read.
  std::vector<Buffer> locals_;
};

bool tests_data(const Stmt& stmt) {
  bool found = false;
  walk_exprs(stmt, [&](const Expr& node) {
    found |= node->op == Op::IfThenElse && node->operands[0]->reads_memory;
  });
  return found;
}

Stmt skip_in(const Stmt& original, Analyzer& analyzer) {
  if (!tests_data(original)) return original;
  Stmt scope = map_children(original, analyzer, [&](const Stmt& child) { return skip_in(child, analyzer); });
  if (scope.as<Sequence>() == nullptr) return scope;
  std::vector<Stmt> parts = statements_of(scope);
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto* loop = parts[i].as<For>();
    // Only a loop of several stages is worth a test in each iteration.
    if (loop == nullptr || (loop->kind != LoopKind::Serial && loop->kind != LoopKind::Parallel) ||
        loop->body.as<Sequence>() == nullptr)
      continue;
    const auto guard = IterationSkipper(parts, i).find_guard();
    if (!guard) continue;
    const Analyzer::Scope in_loop(analyzer);
    analyzer.bind(*loop);
    Expr is_safe = true;
    for (const Expr& load : loads_of(*guard))
      is_safe = is_safe & is_in_bounds(load->buffer(), load->operands);
    For guarded = *loop;
    guarded.body = If{if_then_else(analyzer.simplify(is_safe), *guard, true), loop->body};
    parts[i] = guarded;
  }
  return sequence(parts);
}

}  // namespace

Function skip_iterations(const Function& function) {
  Analyzer analyzer;
  return function.with_body(skip_in(function.body, analyzer));
}

}  // namespace kiln
