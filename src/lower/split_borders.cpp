// split-borders gives the interior of a loop a body with no guard, and each border a body of its own.
//
//   for i in range(16):                                 for i in range(16):
//     y[i] = if_then_else(1 <= i, x[i - 1], 0.0)   =>     if 1 <= i: y[i] = x[i - 1]
//                                                         else:      y[0] = 0.0
//
// A guard inside a vector or an unrolled tile is tested once for the whole tile, and clip-loops later turns
// that test into separate loops. Failing the test often tells which tile it is, so the guard folds at the
// border too. Where a size is symbolic it tells nothing, and such a border gets one small body for all that
// may happen there.
//
// Padding is settled in any loop, and the tail of a split only in a loop marked `peel`. A schedule only marks
// the loop, and leaves the copying to this pass, so that its later steps still see one block.
#include "arith/access.h"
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
/// A version under a test of a symbolic size counts as this many. Its guards do not fold, so it is more code,
/// and each later proof has more to consider.
constexpr int kCostOfOpenVersion = 4;

bool is_tile(const For& loop) { return loop.kind == LoopKind::Vector || loop.kind == LoopKind::Unrolled; }

bool is_open(const Expr& test) { return std::ranges::any_of(variables_of(test), is_dim); }

/// The accesses to local buffers that only unrolled and vector loops index, and that so become registers.
std::vector<Access> register_accesses(const Stmt& body) {
  const std::vector<Expr> counters =
      map(filter(find_all<For>(body), [](const For* loop) { return !is_tile(*loop); }), &For::var);
  return filter(accesses_of(body), [&](const Access& access) {
    const auto counts = [&](const Expr& index) { return uses_any(index, counters); };
    return access.buffer->scope == Scope::Local && std::ranges::none_of(access.indices, counts);
  });
}

/// Makes unrolled loops serial, except those that index registers or only prefetch.
Stmt rolled_up(const Stmt& body) {
  Indices registers;
  for (const Access& access : register_accesses(body)) append(registers, access.indices);
  return rewrite(body, [&](const Stmt& stmt) -> Stmt {
    const auto* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::Unrolled || uses(registers, loop->var) ||
        loop->body.as<Evaluate>() != nullptr) {
      return stmt;
    }
    return For{loop->var, loop->start, loop->count, loop->body};
  });
}

struct Test {
  /// Of a choice between two values, one test is for taking the first throughout, and one for the second.
  enum class Kind : uint8_t { Tail, Padding, First, Second };
  Expr condition;
  Kind kind;
};

/// Looks in a loop's body for a condition on its variable that would settle a guard for a whole tile.
class TestFinder {
 public:
  /// `counters` are the loop's variable, and the names of its digits.
  TestFinder(const For& loop, const std::vector<Expr>& counters, Analyzer& analyzer, bool settles_choices)
      : loop_(loop), counters_(counters), analyzer_(analyzer), settles_choices_(settles_choices) {}

  std::optional<Test> find(const Stmt& body) {
    const auto is_local = [](const Alloc* alloc) { return alloc->buffer->scope == Scope::Local; };
    has_locals_ = std::ranges::any_of(find_all<Alloc>(body), is_local);
    search(body);
    if (std::ranges::any_of(edges_, is_open)) return Test{all_of(edges_), Test::Kind::Padding};
    return first_;
  }

 private:
  /// A choice is worth settling anywhere. A tile's tail is only where the schedule asked for it, and then the
  /// tile is all the loops inside.
  void consider(const Expr& guard, Test::Kind kind) {
    const bool is_wanted = !first_ || (kind == Test::Kind::Padding && !edges_.empty());
    if (!is_wanted || !uses_any(guard, counters_)) return;
    std::vector<Sweep> sweeps;
    std::vector<Expr> later = names_;
    for (const For* inner : inner_loops_) {
      if (is_tile(*inner) || (kind == Test::Kind::Tail && !inner->peel)) {
        sweeps.push_back(sweep_of(*inner));
      } else {
        later.push_back(inner->var);
      }
    }
    const Expr test = holds_throughout(guard, sweeps, analyzer_);
    if (uses_any(test, later) || !uses_any(test, counters_) || analyzer_.prove(test) != Proof::Unknown)
      return;
    if (!first_) first_ = {test, kind};
    if (kind == Test::Kind::Padding) edges_.push_back(test);
  }

  void search(const Expr& expr) {
    if (expr->op != Op::IfThenElse || !settles_choices_) return;
    const bool pads = is_const(expr->operands[2]);
    for (const Expr& guard : conjuncts(expr->operands[0])) {
      consider(guard, pads ? Test::Kind::Padding : Test::Kind::First);
      consider(negated(guard), Test::Kind::Second);
    }
  }

  void search_tail(const If& branch) {
    // A branch before each store of a finished tile costs little beside its sums.
    const auto is_local = [](const Buffer& buffer) { return buffer->scope == Scope::Local; };
    const bool only_stores = has_locals_ && (is_open(branch.condition) || !is_const(loop_.count)) &&
                             std::ranges::none_of(buffers_written(branch.then), is_local);
    if (only_stores) return;
    for (const Expr& guard : conjuncts(branch.condition)) {
      if (uses_any(guard, map(inner_loops_, &For::var))) consider(guard, Test::Kind::Tail);
    }
  }

  void search(const Stmt& stmt) {
    if (first_ && edges_.empty()) return;
    if (const auto* branch = stmt.as<If>(); branch != nullptr && loop_.peel && branch->otherwise.empty()) {
      search_tail(*branch);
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
  const std::vector<Expr>& counters_;
  Analyzer& analyzer_;
  bool settles_choices_;
  bool has_locals_ = false;
  std::vector<const For*> inner_loops_;
  /// Other variables that the body defines.
  std::vector<Expr> names_;
  std::optional<Test> first_;
  /// If the first test is for padding, all the tests for padding.
  std::vector<Expr> edges_;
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
      Stmt result = version(*loop, {loop->var}, body, depth, depth);
      --open_loops_;
      return result;
    });
  }

 private:
  /// However many borders one loop has, they count as one level.
  Stmt version(const For& loop, const std::vector<Expr>& counters, const Stmt& body, int loop_depth,
               int depth) {
    const std::vector<Stmt> parts = statements_of(body);
    if (const auto* digit = parts.size() > 1 ? parts[0].as<Let>() : nullptr;
        digit != nullptr && digit->value.defined() && is_index(digit->value)) {
      const Analyzer::Scope scope(analyzer_);
      analyzer_.bind(*digit);
      const Stmt rest = sequence({parts.begin() + 1, parts.end()});
      return sequence(
          {parts[0], version(loop, concatenated(counters, {digit->var}), rest, loop_depth, depth)});
    }
    if (const auto* branch = body.as<If>(); branch != nullptr && branch->otherwise.empty()) {
      return map_children(body, analyzer_, [&](const Stmt& inner) {
        return version(loop, counters, inner, loop_depth, depth);
      });
    }
    const auto found = versions_ < kMaxVersions
                           ? TestFinder(loop, counters, analyzer_, settles_choices_).find(body)
                           : std::nullopt;
    if (!found) return run(body, depth);
    versions_ += is_open(found->condition) ? kCostOfOpenVersion : 1;
    const Expr test = analyzer_.simplify(found->condition);
    const auto under = [&](const Expr& condition, const Stmt& copy, int own_depth) {
      const Analyzer::Scope scope(analyzer_);
      analyzer_.assume(condition);
      return version(loop, counters, simplify(copy, analyzer_), loop_depth, own_depth);
    };
    const Stmt interior = under(test, body, depth);
    const bool settled = std::exchange(
        settles_choices_, settles_choices_ && !(is_open(test) && found->kind != Test::Kind::First));
    const bool is_open_tail = found->kind == Test::Kind::Tail && is_open(test);
    const Stmt border =
        under(negated(test), fresh_copy(is_open_tail ? rolled_up(body) : body), loop_depth + 1);
    settles_choices_ = settled;
    return If{test, interior, border};
  }

  Analyzer analyzer_;
  int open_loops_ = 0;
  int versions_ = 0;
  /// False inside the border of a symbolic size, where choices stay as they are to keep the code small.
  bool settles_choices_ = true;
};

}  // namespace

Function split_borders(const Function& function) {
  return function.with_body(Splitter().run(function.body, 0));
}

}  // namespace kiln
