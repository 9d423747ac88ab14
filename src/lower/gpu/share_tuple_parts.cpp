// share-tuple-parts finds the parts of a reduction's tuple that are the same all along an unrolled or vector
// loop, as the greatest logit of an online softmax is for every column. It works those out ahead of the loop,
// with all that follows from them alone.
//
//   unrolled for c in range(8):                   let greatest = max(m[0], x[k])
//     reduce m[c], s[c] with x[k], y[k, c]   =>   let fade = exp(m[0] - greatest)
//                                                 unrolled for c in range(8):
//                                                   m[c] = greatest;  s[c] = s[c] * fade + ...
#include <ranges>

#include "lower/gpu/passes.h"
#include "lower/gpu/threads.h"
#include "lower/lower_blocks.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// The first buffers of the tuples whose elements all start alike, and take their steps in one block.
BufferSet find_plain_tuples(const Stmt& body) {
  BufferSet tuples;
  for (const Block* block : find_all<Block>(body)) {
    const auto* step = block->body.as<Reduce>();
    if (step == nullptr || step->buffers.size() < 2 || !is_true(block->predicate)) continue;
    const auto is_ours = [&](const Buffer& buffer) { return contains(step->buffers, buffer); };
    const auto stores_ours = [&](const Store* store) { return is_ours(store->buffer); };
    const auto reduces_ours = [&](const Reduce* other) {
      return std::ranges::any_of(other->buffers, is_ours);
    };
    const std::vector<const Store*> starts = filter(find_all<Store>(block->init), stores_ours);
    const auto is_constant = [](const Store* store) { return is_const(store->value); };
    if (starts.size() == step->buffers.size() && std::ranges::all_of(starts, is_constant) &&
        filter(find_all<Store>(body), stores_ours).size() == starts.size() &&
        filter(find_all<Reduce>(body), reduces_ours).size() == 1) {
      tuples.insert(step->buffers[0]);
    }
  }
  return tuples;
}

/// For each part of the tuple, whether it is the same for all values of `vars`.
std::vector<bool> find_common_parts(const Reduce& step, const std::vector<Expr>& vars) {
  const Reducer& reducer = *step.reducer;
  std::vector<bool> is_common = map(step.values, [&](const Expr& value) { return !uses_any(value, vars); });
  for (size_t round = 0; round < is_common.size(); ++round) {
    for (size_t i = 0; i < is_common.size(); ++i) {
      for (size_t j = 0; j < is_common.size(); ++j) {
        if (!is_common[j] && uses_any(reducer.combine[i], {reducer.left[j], reducer.right[j]})) {
          is_common[i] = false;
        }
      }
    }
  }
  return is_common;
}

/// `tile` is a nest of unrolled and vector loops round the step.
std::optional<Stmt> share(const std::vector<For>& tile, const Reduce& step) {
  const std::vector<Expr> vars = map(tile, &For::var);
  const std::vector<bool> is_common = find_common_parts(step, vars);
  if (std::ranges::count(is_common, true) == 0) return std::nullopt;
  const Indices first = substitute(step.indices, pair_up(vars, map(tile, &For::start)));
  std::vector<Stmt> before;
  std::vector<Expr> totals;
  for (size_t i = 0; i < step.buffers.size(); ++i) {
    totals.push_back(step.buffers[i](is_common[i] ? first : step.indices));
    if (!is_common[i]) continue;
    before.emplace_back(Let{make_var("before", totals[i]->type), totals[i]});
    totals[i] = before.back().as<Let>()->var;
  }

  ExprMap<Expr> names;
  const auto name_common = [&](const Expr& node, ExprRewrite recurse) -> Expr {
    if (node->operands.empty() || node->type == kIndex) return node;
    // What a condition guards may be out of bounds without it.
    if (uses_any(node, vars)) return node->op == Op::IfThenElse ? node : map_operands(node, recurse);
    const auto [entry, is_new] = names.try_emplace(node, make_var("common", node->type));
    if (is_new) before.emplace_back(Let{entry->second, node});
    return entry->second;
  };
  std::vector<Stmt> results;
  std::vector<Stmt> stores;
  for (size_t i = 0; const Expr& result : (*step.reducer)(totals, step.values)) {
    const Let named{make_var("t", result->type), rewrite_top_down(result, name_common)};
    results.emplace_back(named);
    stores.emplace_back(Store{step.buffers[i++], step.indices, named.var});
  }
  Stmt body = sequence(concatenated(results, stores));
  for (const For& loop : tile | std::views::reverse) body = with_body(loop, body);
  return sequence(concatenated(before, {body}));
}

/// `threads` are the variables of the bound loops round the statement.
Stmt share_all(const Stmt& stmt, const BufferSet& tuples, std::vector<Expr> threads) {
  const auto is_in_registers = [](const For* loop) {
    return loop != nullptr && (loop->kind == LoopKind::Unrolled || loop->kind == LoopKind::Vector);
  };
  std::vector<For> tile;
  const Stmt* core = &stmt;
  for (; is_in_registers(core->as<For>()); core = &core->as<For>()->body) tile.push_back(*core->as<For>());

  // Threads that take steps of the same tuple have yet to be combined, and need the step as it is.
  const auto* step = core->as<Reduce>();
  const auto moves_tuple = [&](const Expr& var) { return uses(step->indices, var); };
  if (step != nullptr && !tile.empty() && tuples.contains(step->buffers[0]) &&
      std::ranges::all_of(concatenated(threads, map(tile, &For::var)), moves_tuple)) {
    if (const auto shared = share(tile, *step)) return *shared;
  }
  if (thread_axis_of(stmt) && !is_int(stmt.as<For>()->count, 1)) threads.push_back(stmt.as<For>()->var);
  return map_children(stmt, [&](const Stmt& child) { return share_all(child, tuples, threads); });
}

}  // namespace

Function share_tuple_parts(const Function& function, const GpuLimits&) {
  const BufferSet tuples = find_plain_tuples(function.body);
  return tuples.empty() ? function : function.with_body(share_all(without_blocks(function.body), tuples, {}));
}

}  // namespace kiln
