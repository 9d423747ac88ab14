// Estimates the work of a parallel loop of an open size, so that a kernel can keep a short one on the calling
// thread.
#include "targets/cpu/short_work.h"

#include "arith/analyzer.h"
#include "ir/traverse.h"

namespace kiln::cpu {
namespace {

/// In nodes of expressions: about two microseconds. Results that one core writes and another reads cost as
/// much again.
constexpr int64_t kShortWork = 40'000;
/// For a loop of whose length nothing is known.
constexpr int64_t kUnknownTrips = 1 << 10;

Expr trips_of(const For& loop) {
  const Expr count = cast(DType::I64, loop.count);
  if (is_size(count)) return min(max(count, 0), kShortWork);
  return int_constant(DType::I64, std::clamp<int64_t>(Analyzer().range(count).max, 0, kUnknownTrips));
}

/// It stops counting at the limit, and so cannot overflow.
Expr work_in(const Stmt& stmt) {
  constexpr int64_t kLargestStatement = 200;
  int64_t own = 0;
  for_each_own_expr(stmt, [&](const Expr& expr) { own += std::min<int64_t>(expr->size, kLargestStatement); });
  Expr open = int_constant(DType::I64, 0);
  for_each_child(stmt, [&](const Stmt& child) {
    const Expr work = work_in(child);
    if (const auto fixed = work.as_int()) {
      own += *fixed;
    } else {
      open = open + work;
    }
  });
  const auto* loop = stmt.as<For>();
  return loop != nullptr ? min((open + own) * trips_of(*loop), kShortWork) : open + own;
}

}  // namespace

Expr is_short_work(const For& loop) {
  const Expr work = work_in(loop);
  return is_const(work) ? Expr(false) : work < kShortWork;
}

}  // namespace kiln::cpu
