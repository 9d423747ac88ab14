// clip-loops turns a condition on a loop's variable into the bounds of loops, which is index-set splitting.
//
//   for i in range(16):        for i in range(5): A
//     if i < 5: A         =>   for i in range(11) from 5: B
//     else:     B
#include <bit>

#include "arith/access.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "lower/simplify.h"

namespace kiln {
namespace {

/// A condition that holds exactly on one side of `at`: before it, or from it on.
struct Cut {
  Expr at;
  bool holds_before;
};

std::optional<Cut> cut_of(const Expr& condition, const Expr& var) {
  const auto slack = slack_of(condition);
  const auto stride = slack ? stride_along(*slack, var) : std::nullopt;
  if (!stride || !stride->is_constant() || stride->is_zero()) return std::nullopt;
  const int64_t slope = stride->constant();
  const Expr rest = (*slack - Linear::of(var) * slope).expr();
  return slope < 0 ? Cut{rest / -slope + 1, true} : Cut{-(rest / slope), false};
}

class Clipper {
 public:
  Stmt run(const Stmt& stmt) {
    // The loops inside a vector loop must keep bounds that all lanes share.
    if (const auto* loop = stmt.as<For>(); loop != nullptr && loop->kind == LoopKind::Vector) {
      return clip(stmt);
    }
    return clip(map_children(stmt, analyzer_, [&](const Stmt& child) { return run(child); }));
  }

 private:
  Stmt clip(const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    const auto* branch = loop == nullptr ? nullptr : loop->body.as<If>();
    if (branch == nullptr || loop->axis || !is_index(loop->start + loop->count) || holds_init(stmt)) {
      return stmt;
    }
    const bool has_else = !branch->otherwise.empty();
    // Two parallel loops would cost a join, and a branch for each iteration is nothing beside that.
    if (has_else && loop->kind != LoopKind::Serial) return stmt;
    for (const Expr& condition : has_else ? std::vector{branch->condition} : conjuncts(branch->condition)) {
      const auto cut = analyzer_.is_tame(condition) ? cut_of(condition, loop->var) : std::nullopt;
      // In a chain of cuts at symbolic places, the bounds of each piece would contain all the earlier cuts.
      const bool is_in_chain = has_else && (!is_const(loop->start) || branch->otherwise.as<If>() != nullptr);
      if (!cut || (is_in_chain && std::ranges::any_of(variables_of(cut->at), is_dim))) continue;
      const Expr end = loop->start + loop->count;
      const Expr middle = analyzer_.simplify(min(max(cut->at, loop->start), max(end, loop->start)));
      const Stmt holding = has_else ? branch->then : Guarded(loop->body).without({condition});
      For before = piece(*loop, loop->start, middle, cut->holds_before ? holding : branch->otherwise);
      For after = piece(*loop, middle, end, cut->holds_before ? branch->otherwise : holding);
      if (branch->condition->reads_memory || !may_be(cut->holds_before ? before : after)) continue;
      return sequence({finish(before), finish(fresh_copy(after))});
    }
    return stmt;
  }

  For piece(const For& loop, const Expr& start, const Expr& end, const Stmt& body) {
    return {loop.var, start, analyzer_.simplify(end - start), body, loop.kind, loop.axis, loop.peel};
  }

  /// A tile keeps a constant size. A vector of an odd size is slower than a masked whole one.
  static bool may_be(const For& loop) {
    const int64_t count = loop.count.as_int().value_or(0);
    if (loop.kind == LoopKind::Vector) return count > 0 && std::has_single_bit(static_cast<uint64_t>(count));
    return loop.kind != LoopKind::Unrolled || count > 0;
  }

  Stmt finish(const Stmt& piece) {
    if (piece.as<For>()->body.empty()) return {};
    std::vector<Stmt> parts = statements_of(simplify(piece, analyzer_));
    for (Stmt& part : parts) part = clip(part);
    return sequence(parts);
  }

  Analyzer analyzer_;
};

}  // namespace

Function clip_loops(const Function& function) { return function.with_body(Clipper().run(function.body)); }

}  // namespace kiln
