// lower-blocks turns predicates into conditions, and inits and reduction steps into stores. A sum of products
// becomes `fma`, and a long sum is taken in runs (long_sums.cpp), so this pass changes rounding. Threads that
// still share a reduction take turns.
//
//   for k in range(4):                            y[0] = 0.0
//     block y(reduce vk: 4 = k):             =>   for k in range(4):
//       init: y[0] = 0.0                            y[0] = fma(w[k], x[k], y[0])
//       reduce sum y[0] with w[vk] * x[vk]
#include "lower/lower_blocks.h"

#include "ir/reduction.h"
#include "ir/traverse.h"
#include "lower/long_sums.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// `total + value`, with a product fused in. This is the one place where Kiln contracts to an FMA.
Expr accumulate(const Expr& total, const Expr& value) {
  const bool is_product = value->op == Op::Mul && is_float(value.dtype());
  return is_product ? fma(value->operands[0], value->operands[1], total) : total + value;
}

Stmt lower_step(const Reduce& step) {
  const Reducer& reducer = *step.reducer;
  std::vector<Expr> totals =
      map(step.buffers, [&](const Buffer& buffer) { return load(buffer, step.indices); });
  if (reducer.simple_op() == Op::Add) {
    return Store{step.buffers[0], step.indices, accumulate(totals[0], step.values[0])};
  }
  if (totals.size() == 1) return Store{step.buffers[0], step.indices, reducer(totals, step.values)[0]};

  // A tuple is read whole before any of it is written.
  std::vector<Stmt> statements;
  const auto named = [&](const Expr& value) {
    const Expr var = make_var("t", value->type);
    statements.emplace_back(Let{var, value});
    return var;
  };
  totals = map(totals, named);
  const std::vector<Expr> results = reducer(totals, map(step.values, named));
  for (size_t i = 0; i < results.size(); ++i) {
    statements.emplace_back(Store{step.buffers[i], step.indices, results[i]});
  }
  return sequence(statements);
}

/// Plain stores would race, so threads that share a reduction take turns. A GPU target combines them first.
Stmt serialize_reduction(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  if (loop == nullptr || !loop->axis || !is_thread_axis(*loop->axis)) return stmt;
  const auto reduces = [&](const Block* block) { return drives_reduction(*block, loop->var); };
  if (std::ranges::none_of(find_all<Block>(loop->body), reduces)) return stmt;
  return For{loop->var, loop->start, loop->count, loop->body, LoopKind::Serial, std::nullopt, loop->peel};
}

}  // namespace

Stmt without_blocks(const Stmt& stmt) {
  return rewrite(separate_inits(stmt), [](const Stmt& part) {
    const auto* block = part.as<Block>();
    return block == nullptr ? part : guarded(block->predicate, with_values(block->body, bindings_of(*block)));
  });
}

Function lower_blocks(const Function& function) {
  const Stmt body = compensate_long_sums(without_blocks(rewrite(function.body, serialize_reduction)));
  return function.with_body(rewrite(body, [](const Stmt& stmt) {
    return stmt.as<Reduce>() != nullptr ? lower_step(*stmt.as<Reduce>()) : stmt;
  }));
}

}  // namespace kiln
