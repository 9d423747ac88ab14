// sink-lanes turns a vector far wider than a register into a loop over vectors, inside any loops of its own.
// Each step then runs along memory, and prefetches the lines that later steps will store to. The code stays
// that of one vector, where LLVM would take minutes over the whole.
//
//   vector for x in range(1024):        alloc total[1024]
//     alloc total[1]                    for y in range(n):
//     for y in range(n):           =>     for chunk in range(64):
//       total[0] += a[y, x]                 vector for x in range(16) from chunk * 16:
//                                             total[x] += a[y, x]
#include "arith/access.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "lower/vectorize_loops.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr int64_t kChunk = 16;

class Sinker {
 public:
  /// `is_active` holds for the lanes up to some one, and not beyond.
  Sinker(const For& loop, Expr is_active)
      : loop_(loop), is_active_(std::move(is_active)), written_(buffers_written(loop.body)) {}

  Stmt run(const Stmt& body) const { return guarded(at_lane(is_active_, loop_.start), sink(body)); }

 private:
  Expr at_lane(const Expr& condition, const Expr& lane) const {
    return substitute(condition, {{loop_.var, lane}});
  }

  bool is_uniform(const Expr& value) const {
    return !uses(value, loop_.var) && !overlaps(buffers_read(Evaluate{value}), written_);
  }

  /// A store that waits for memory holds up those behind it, so its lines are fetched well ahead.
  std::vector<Stmt> prefetches_for(const std::vector<Stmt>& statements, const Expr& first) const {
    constexpr int64_t kAhead = 16 * kChunk;
    const std::vector<Expr> names = map(find_all<Let>(sequence(statements)), &Let::var);
    std::vector<Stmt> fetches;
    for (const Stmt& stmt : statements) {
      const auto* store = stmt.as<Store>();
      if (store == nullptr || store->buffer->scope != Scope::Global) continue;
      const auto is_plain = [&](const Expr& index) { return is_index(index) && !uses_any(index, names); };
      if (!std::ranges::all_of(store->indices, is_plain)) continue;
      fetches.emplace_back(
          Evaluate{prefetch(store->buffer, substitute(store->indices, {{loop_.var, first + kAhead}}), 1)});
    }
    return fetches;
  }

  Stmt in_chunks(const std::vector<Stmt>& statements) const {
    if (statements.empty()) return {};
    const Expr chunk = make_var("chunk");
    const Expr lane = make_var(name_of(loop_.var));
    const Expr first = loop_.start + chunk * kChunk;
    const Stmt body = substitute(guarded(is_active_, sequence(statements)), {{loop_.var, first + lane}});
    const Stmt vector = For{lane, 0, int_constant(DType::I64, kChunk), body, LoopKind::Vector};
    return For{.var = chunk,
               .start = 0,
               .count = ceil_div(loop_.count, Expr(kChunk)),
               .body = guarded(at_lane(is_active_, first),
                               sequence(concatenated(prefetches_for(statements, first), {vector}))),
               .peel = true};
  }

  /// Whether all lanes take the statement alike, so that it can stand outside them.
  bool stays_outside(const Stmt& stmt) const {
    if (const auto* let = stmt.as<Let>()) return let->value.defined() && is_uniform(let->value);
    if (const auto* branch = stmt.as<If>()) return is_uniform(branch->condition);
    return stmt.as<For>() != nullptr && is_uniform(stmt.as<For>()->start + stmt.as<For>()->count);
  }

  Stmt sink(const Stmt& body) const {
    std::vector<Stmt> parts;
    std::vector<Stmt> waiting;
    for (const Stmt& stmt : statements_of(body)) {
      // What follows a lane's own name may need it.
      if (std::ranges::any_of(waiting, &Stmt::as<Let>) || !stays_outside(stmt)) {
        waiting.push_back(stmt);
        continue;
      }
      parts.push_back(in_chunks(std::exchange(waiting, {})));
      parts.push_back(map_children(stmt, [&](const Stmt& child) { return sink(child); }));
    }
    return sequence(concatenated(parts, {in_chunks(waiting)}));
  }

  const For& loop_;
  Expr is_active_;
  std::vector<Buffer> written_;
};

Stmt sink_lanes_of(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  if (loop == nullptr || loop->kind != LoopKind::Vector || !is_index(loop->start)) return stmt;
  const int64_t lanes = loop->count.as_int().value();
  if (lanes <= 4 * kChunk || !find_all<Block>(loop->body).empty()) return stmt;
  if (const auto private_lanes = with_private_lanes(*loop))
    return map_children(*private_lanes, sink_lanes_of);

  const Guarded body(loop->body);
  const auto ends_lanes = [&](const Expr& condition) {
    const auto slack = slack_of(condition);
    const auto stride = slack ? stride_along(*slack, loop->var) : std::nullopt;
    return stride && stride->is_constant() && stride->constant() < 0;
  };
  const std::vector<Expr> tail = filter(body.conditions, ends_lanes);
  Expr is_active = all_of(tail);
  if (lanes % kChunk != 0) is_active = is_active & (loop->var < loop->start + lanes);
  return Sinker(*loop, is_active).run(body.without(tail));
}

}  // namespace

Function sink_lanes(const Function& function) {
  return function.with_body(rewrite(function.body, sink_lanes_of));
}

}  // namespace kiln
