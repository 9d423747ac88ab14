// A guard inside a tile is tested once for the whole tile. Where it holds throughout, the body has no
// guard; elsewhere, knowing that it does not often pins the tile down, and the guard folds there too.
#include "arith/bounds.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "lower/simplify.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Corners get code of their own, but not the corners of corners.
constexpr int kMaxBorderDepth = 2;
constexpr int kMaxVersions = 48;

bool is_tile(const For& loop) { return loop.kind == LoopKind::Vector || loop.kind == LoopKind::Unrolled; }

/// Looks in a loop's body for a condition on its variable that would settle a guard for a whole tile.
class TestFinder {
 public:
  TestFinder(const For& loop, Analyzer& analyzer) : loop_(loop), analyzer_(analyzer) {}

  Expr find(const Stmt& body) {
    search(body);
    return test_;
  }

 private:
  /// A padding choice is worth settling anywhere. A tile's tail is only where the schedule asked for it,
  /// and then the tile is all the loops inside.
  void consider(const Expr& guard, bool is_tail) {
    if (test_.defined() || !uses(guard, loop_.var)) return;
    std::vector<Sweep> sweeps;
    std::vector<Expr> later = names_;
    for (const For* inner : inner_loops_) {
      if (is_tile(*inner) || (is_tail && !inner->peel)) {
        sweeps.push_back(sweep_of(*inner));
      } else {
        later.push_back(inner->var);
      }
    }
    const Expr test = holds_throughout(guard, sweeps, analyzer_);
    if (!uses_any(test, later) && uses(test, loop_.var) && analyzer_.prove(test) == Proof::Unknown) {
      test_ = test;
    }
  }

  void search(const Expr& expr) {
    if (expr->op != Op::IfThenElse) return;
    for (const Expr& guard : conjuncts(expr->operands[0])) {
      consider(guard, false);
      consider(negated(guard), false);
    }
  }

  void search(const Stmt& stmt) {
    if (test_.defined()) return;
    if (const auto* branch = stmt.as<If>(); branch != nullptr && loop_.peel && branch->otherwise.empty()) {
      for (const Expr& guard : conjuncts(branch->condition)) {
        if (uses_any(guard, map(inner_loops_, &For::var))) consider(guard, true);
      }
    }
    for_each_own_expr(stmt, [&](const Expr& expr) { walk(expr, [&](const Expr& node) { search(node); }); });
    if (const auto* let = stmt.as<Let>()) names_.push_back(let->var);
    if (const auto* block = stmt.as<Block>()) append(names_, map(block->iterators, &Iterator::var));

    const Analyzer::Scope scope(analyzer_);
    const auto* inner = stmt.as<For>();
    if (inner != nullptr) {
      analyzer_.bind(*inner);
      inner_loops_.push_back(inner);
    }
    for_each_child(stmt, [&](const Stmt& child) { search(child); });
    if (inner != nullptr) inner_loops_.pop_back();
  }

  const For& loop_;
  Analyzer& analyzer_;
  std::vector<const For*> inner_loops_;
  /// Other variables that the body defines.
  std::vector<Expr> names_;
  Expr test_;
};

class Splitter {
 public:
  Stmt run(const Stmt& stmt, int depth) {
    const auto* loop = stmt.as<For>();
    if (loop == nullptr || is_tile(*loop) || depth >= kMaxBorderDepth || holds_init(stmt)) {
      return map_children(stmt, analyzer_, [&](const Stmt& child) { return run(child, depth); });
    }
    return map_children(stmt, analyzer_, [&](const Stmt& body) {
      // Each nest that is outside all loops has a budget of its own.
      if (open_loops_++ == 0) versions_ = 1;
      Stmt result = version(*loop, body, depth, depth);
      --open_loops_;
      return result;
    });
  }

 private:
  /// However many borders one loop has, they count as one level.
  Stmt version(const For& loop, const Stmt& body, int loop_depth, int depth) {
    if (const auto* branch = body.as<If>(); branch != nullptr && branch->otherwise.empty()) {
      return map_children(body, analyzer_,
                          [&](const Stmt& inner) { return version(loop, inner, loop_depth, depth); });
    }
    Expr test = versions_ < kMaxVersions ? TestFinder(loop, analyzer_).find(body) : Expr();
    if (!test.defined()) return run(body, depth);
    ++versions_;
    test = analyzer_.simplify(test);
    const auto under = [&](const Expr& condition, const Stmt& copy, int own_depth) {
      const Analyzer::Scope scope(analyzer_);
      analyzer_.assume(condition);
      return version(loop, simplify(copy, analyzer_), loop_depth, own_depth);
    };
    const Stmt interior = under(test, body, depth);
    return If{test, interior, under(negated(test), fresh_copy(body), loop_depth + 1)};
  }

  Analyzer analyzer_;
  int open_loops_ = 0;
  int versions_ = 0;
};

}  // namespace

Function split_borders(const Function& function) {
  return function.with_body(Splitter().run(function.body, 0));
}

}  // namespace kiln
