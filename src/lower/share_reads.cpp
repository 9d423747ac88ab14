// share-reads reads once what several stores of a sequence read of an input, with its padding and its cast.
// That is safe because inputs never change.
//
//   y[0] = x[i]         =>   let v = x[i]
//   y[1] = x[i] * 2.0        y[0] = v;  y[1] = v * 2.0
#include "ir/traverse.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

class ReadSharer {
 public:
  explicit ReadSharer(const Function& function) : inputs_(function.inputs) {}

  Stmt run(const Stmt& stmt) const {
    if (stmt.as<Sequence>() == nullptr || holds_init(stmt)) return stmt;
    ExprMap<int> counts;
    for (const Stmt& part : statements_of(stmt)) {
      map_reads(part, [&](const Expr& read) { return ++counts[read], read; });
    }

    ExprMap<Expr> names;
    std::vector<Stmt> parts;
    for (const Stmt& part : statements_of(stmt)) {
      const Stmt rest = map_reads(part, [&](const Expr& read) {
        if (counts.at(read) == 1) return read;
        const auto [entry, is_new] = names.try_emplace(read);
        if (is_new) parts.emplace_back(Let{entry->second = make_var("v", read->type), read});
        return entry->second;
      });
      parts.push_back(rest);
    }
    return sequence(parts);
  }

 private:
  /// A load of an input, perhaps with its padding.
  bool is_read(const Expr& expr) const {
    const auto is_fixed = [&](const Expr& part) { return !part->reads_memory || is_read(part); };
    const bool fits = expr->op == Op::Load ? contains(inputs_, expr->buffer())
                                           : expr->op == Op::IfThenElse || expr->op == Op::Cast;
    return expr->reads_memory && fits && std::ranges::all_of(expr->operands, is_fixed);
  }

  /// Rewrites the reads that a store is sure to make.
  Stmt map_reads(const Stmt& stmt, ExprRewrite rewrite) const {
    const auto* store = stmt.as<Store>();
    if (store == nullptr || store->mask.defined()) return stmt;
    const Expr value = rewrite_top_down(store->value, [&](const Expr& node, ExprRewrite inner) {
      if (is_read(node)) return rewrite(node);
      const bool reads_its_own_way = has(node->op, OpFlag::WrapsLoad) || has(node->op, OpFlag::Collective);
      const bool is_closed = !node->reads_memory || node->op == Op::IfThenElse || reads_its_own_way;
      return is_closed ? node : map_operands(node, inner);
    });
    return Store{store->buffer, store->indices, value};
  }

  const std::vector<Buffer>& inputs_;
};

}  // namespace

Function share_reads(const Function& function) {
  const ReadSharer sharer(function);
  return function.with_body(rewrite(function.body, [&](const Stmt& stmt) { return sharer.run(stmt); }));
}

}  // namespace kiln
