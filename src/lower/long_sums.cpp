// The part of lower-blocks that keeps the error of a float sum from growing with its length.
//
// A running sum loses more of each term as it grows, and in float32 it stops at 2^24 ones. So the steps of a
// long `reduce sum` are cut into short runs, whatever loops the schedule has put around them. Before each run
// the total moves to a second buffer, and only what that addition rounds off stays behind, as in Kahan's
// summation. The steps themselves do not change, and plain stores keep their order and their rounding.
//
//   for k in range(8192):             for run in range(64):
//     reduce sum s[] with x[k]          high[], s[] = add_with_error(high[], s[])
//                                =>     for k in range(128) from run * 128:
//                                         reduce sum s[] with x[k]
//                                     s[] = s[] + high[]
//
// The error is then that of one run, at any length: at most 8e-6 of the sum of the terms' magnitudes, or 3e-5
// for products, and far less unless the terms are all alike. Up to 32 runs are simply added, which may lose
// 2e-6 more.
#include "lower/long_sums.h"

#include <limits>

#include "arith/access.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// A run of n steps is off by at most n / 2^24 of the sum of its terms' magnitudes, and usually by far less.
/// Products get longer runs, since a register tile has many totals to move. Those of bfloat16 get the longest
/// that cost no more than rounding a factor did.
int64_t longest_run(const Reduce& step) {
  const Expr& term = step.values[0];
  const auto is_bfloat16 = [](const Expr& factor) {
    return factor->op == Op::Cast && factor->operands[0].dtype() == DType::BF16;
  };
  if (term->op != Op::Mul) return 128;
  return std::ranges::all_of(term->operands, is_bfloat16) ? 1 << 15 : 512;
}

/// The statements from `stmt` down to the step, both included. Empty if it is not there.
std::vector<Stmt> path_to(const Stmt& stmt, const Reduce* step) {
  if (stmt.as<Reduce>() == step) return {stmt};
  std::vector<Stmt> path;
  for_each_child(stmt, [&](const Stmt& child) {
    if (path.empty()) path = path_to(child, step);
  });
  if (!path.empty()) path.insert(path.begin(), stmt);
  return path;
}

/// One step, and the loops around it up to the outermost in which nothing else touches its total.
class LongSum {
 public:
  LongSum(const Stmt& outermost, const Reduce& step) : step_(step), path_(path_to(outermost, &step)) {}

  /// The outermost loop, rewritten. Nothing if the sum is short.
  std::optional<Stmt> compensated(Analyzer& analyzer) {
    const std::optional<Cut> cut = find_cut(analyzer);
    if (!cut || !has_plain_totals()) return std::nullopt;
    const Buffer& total = step_.buffers[0];
    const Shape shape = map(loops_over_totals(0), &For::count);
    const bool is_local = total->scope == Scope::Local && static_shape(shape);
    high_ =
        make_buffer(total.name() + "_high", total.dtype(), shape, is_local ? Scope::Local : Scope::Global);
    place_ = map(loops_over_totals(0), [](const For* loop) { return loop->var - loop->start; });

    const Stmt runs = in_runs(*cut);
    const Stmt loops =
        rewrite(path_[0], [&](const Stmt& stmt) { return stmt.identical(path_[cut->level]) ? runs : stmt; });
    return sequence({Alloc{high_}, for_each_total(0, Store{high_, place_, constant(total.dtype(), 0)}), loops,
                     for_each_total(0, Store{total, step_.indices, total(step_.indices) + high_(place_)})});
  }

 private:
  /// A run starts every `period` iterations of the loop at `level`.
  struct Cut {
    size_t level;
    int64_t period;
    /// With few runs, adding their totals loses less than one run does by itself.
    bool keeps_errors;
  };

  bool takes_steps(const For& loop) const {
    return !is_concurrent(loop.kind) && !uses(step_.indices, loop.var);
  }

  /// From `level` inwards.
  std::vector<const For*> loops_where(size_t level, bool steps) const {
    const auto loops = map(std::span(path_).subspan(level), [](const Stmt& stmt) { return stmt.as<For>(); });
    return filter(loops, [&](const For* loop) { return loop != nullptr && takes_steps(*loop) == steps; });
  }
  std::vector<const For*> loops_over_totals(size_t level) const { return loops_where(level, false); }

  /// The variables, defined from `level` inwards, that a nest over the totals alone does not have.
  std::vector<Expr> inner_names(size_t level) const {
    return concatenated(map(loops_where(level, true), &For::var),
                        map(find_all<Let>(path_[level]), &Let::var));
  }

  /// Whether the totals can be visited without the steps. Those of a scatter cannot.
  bool has_plain_totals() const {
    const std::vector<const For*> loops = loops_over_totals(0);
    const std::vector<Expr> names = inner_names(0);
    const std::vector<Expr> all_names = concatenated(names, map(loops, &For::var));
    const auto is_box = [&](const For* loop) {
      const Expr end = loop->start + loop->count;
      return !end->reads_memory && !uses_any(end, all_names);
    };
    const auto is_plain = [&](const Expr& index) { return !index->reads_memory && !uses_any(index, names); };
    return std::ranges::all_of(loops, is_box) && std::ranges::all_of(step_.indices, is_plain);
  }

  /// The innermost loop that makes too many steps, with the loops inside it.
  std::optional<Cut> find_cut(Analyzer& analyzer) const {
    int64_t room = longest_run(step_);
    for (size_t level = path_.size(); level-- > 0;) {
      const auto* loop = path_[level].as<For>();
      if (loop == nullptr || !takes_steps(*loop)) continue;
      const int64_t most = std::max<int64_t>(analyzer.range(loop->count).max, 1);
      if (most > room) {
        constexpr int64_t kFewRuns = 32;
        const int64_t period = period_for(loop->count, room);
        Range runs = Range::point(ceil_div(most, period));
        for (const For* outer : loops_where(0, true)) {
          if (outer == loop) break;
          runs = runs * analyzer.range(outer->count);
        }
        return Cut{level, period, runs.max > kFewRuns};
      }
      room /= most;
    }
    return std::nullopt;
  }

  /// Runs of one length have no tail.
  static int64_t period_for(const Expr& count, int64_t longest) {
    for (int64_t period = longest; is_const(count) && 2 * period >= longest; --period) {
      if (*count.as_int() % period == 0) return period;
    }
    return longest;
  }

  /// `body` in copies of the loops over the totals from `level` inwards, under the guards that they have.
  Stmt for_each_total(size_t level, Stmt body) const {
    const std::vector<Expr> names = inner_names(level);
    const auto chooses_total = [&](const Expr& var) { return uses(step_.indices, var); };
    std::vector<Expr> guards;
    for (size_t i = level; i + 1 < path_.size(); ++i) {
      const auto* branch = path_[i].as<If>();
      if (branch == nullptr) continue;
      const bool holds = branch->then.identical(path_[i + 1]);
      for (const Expr& guard : conjuncts(holds ? branch->condition : negated(branch->condition))) {
        if (!guard->reads_memory && !uses_any(guard, names)) {
          guards.push_back(guard);
        } else if (std::ranges::any_of(variables_of(guard), chooses_total) || guard->reads_memory) {
          // A guard that must be left out may be all that kept the total in bounds.
          guards.push_back(is_in_bounds(step_.buffers[0], step_.indices));
        }
      }
    }
    body = guarded(all_of(guards), body);
    const std::vector<const For*> loops = loops_over_totals(level);
    for (size_t i = loops.size(); i-- > 0;) body = with_body(*loops[i], body);
    return fresh_copy(body);
  }

  Stmt start_run(const Cut& cut) const {
    const Expr low = step_.buffers[0](step_.indices);
    if (!cut.keeps_errors) {
      return for_each_total(cut.level,
                            sequence({Store{high_, place_, high_(place_) + low},
                                      Store{step_.buffers[0], step_.indices, constant(low.dtype(), 0)}}));
    }
    const Expr sum = make_var("sum", low->type);
    const Expr lost = low - (sum - high_(place_));
    // Near infinity, looking for the error may overflow or give NaN.
    const Expr error = select(abs(lost) < std::numeric_limits<double>::infinity(), lost, 0);
    return for_each_total(
        cut.level, sequence({Let{sum, high_(place_) + low}, Store{step_.buffers[0], step_.indices, error},
                             Store{high_, place_, sum}}));
  }

  Stmt in_runs(const Cut& cut) const {
    const For& loop = *path_[cut.level].as<For>();
    const auto start_unless_first = [&](const Expr& count) {
      return guarded(cut.level == 0 ? count > 0 : Expr(true), start_run(cut));
    };
    // A test would slow the innermost loop, so that is split. Others may carry buffers, and so stay whole.
    const auto is_serial = [](const For* inner) {
      return inner->kind == LoopKind::Serial && !is_int(inner->count, 1);
    };
    if (!is_serial(&loop) || std::ranges::any_of(find_all<For>(loop.body), is_serial) ||
        !find_all<Alloc>(loop.body).empty()) {
      const Expr done = loop.var - loop.start;
      return with_body(loop,
                       sequence({guarded(done % cut.period == 0, start_unless_first(done)), loop.body}));
    }
    const Expr run = make_var("run");
    For steps = loop;
    steps.start = loop.start + run * cut.period;
    steps.count = min(loop.count - run * cut.period, cut.period);
    return For{run, 0, ceil_div(loop.count, cut.period), sequence({start_unless_first(run), steps})};
  }

  const Reduce& step_;
  const std::vector<Stmt> path_;
  /// The totals of the finished runs, and where the step's own is among them.
  Buffer high_;
  Indices place_;
};

/// Whether the loop does nothing with a total that outlives it but add floats to it, in this step.
bool only_adds(const Stmt& loop, const Reduce& step) {
  const Buffer& total = step.buffers[0];
  if (step.reducer->simple_op() != Op::Add || !is_float(total.dtype()) || step.values[0]->type.lanes != 1 ||
      uses(step.indices, loop.as<For>()->var) || contains(buffers_allocated(loop), total)) {
    return false;
  }
  const auto is_real = [](const Access& access) { return access.kind != Access::Kind::Prefetch; };
  return std::ranges::count_if(accesses_of(loop, total), is_real) == 1;
}

Stmt compensate(const Stmt& stmt, Analyzer& analyzer) {
  const auto* loop = stmt.as<For>();
  if (loop != nullptr && !is_concurrent(loop->kind)) {
    for (const Reduce* step : find_all<Reduce>(stmt)) {
      if (!only_adds(stmt, *step)) continue;
      // The loop may hold further sums. This one's total is now touched elsewhere, so it is not taken again.
      if (const auto result = LongSum(stmt, *step).compensated(analyzer))
        return compensate(*result, analyzer);
    }
  }
  return map_children(stmt, analyzer, [&](const Stmt& child) { return compensate(child, analyzer); });
}

}  // namespace

Stmt compensate_long_sums(const Stmt& body) {
  Analyzer analyzer;
  return compensate(body, analyzer);
}

}  // namespace kiln
