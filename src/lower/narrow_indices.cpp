#include <limits>

#include "arith/analyzer.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

bool fits_32_bits(Range range) {
  return range.min >= std::numeric_limits<int32_t>::min() && range.max <= std::numeric_limits<int32_t>::max();
}

class Narrower {
 public:
  explicit Narrower(bool only_vectors) : only_vectors_(only_vectors) {}

  Stmt run(const Stmt& original) {
    Stmt stmt = map_children(original, analyzer_, [&](const Stmt& child) { return run(child); });
    if (stmt.as<Block>() != nullptr) return stmt;
    if (const auto* loop = stmt.as<For>()) return narrow_loop(*loop, stmt);
    stmt = map_own_exprs(stmt, [&](const Expr& expr) {
      return rewrite(expr, [&](const Expr& node) { return narrow_in(node); });
    });
    if (const auto* store = stmt.as<Store>()) {
      return Store{store->buffer, narrow_all(store->indices), store->value, store->mask};
    }
    return stmt;
  }

 private:
  /// The same value in 32 bits, if it and every step towards it fit.
  std::optional<Expr> narrowed(const Expr& index) {
    const Analyzer::Scope scope(analyzer_);
    const Expr lane = make_var("lane");
    analyzer_.bind(lane, 0, index->type.lanes);
    const auto both = narrowed(index, lane);
    return both ? std::optional(both->narrow) : std::nullopt;
  }

  struct Versions {
    Expr narrow;
    /// One lane of the original, which the analyzer can bound.
    Expr scalar;
  };

  std::optional<Versions> narrowed(const Expr& index, const Expr& lane) {
    if (index.dtype() != DType::I64 || index->reads_memory) return std::nullopt;
    Versions result{cast(DType::I32, index), index};
    const bool is_arithmetic = index->op >= Op::Add && index->op <= Op::Neg;
    if (index->type.lanes > 1 || (is_arithmetic && !only_vectors_)) {
      if (!is_arithmetic && index->op != Op::Ramp && index->op != Op::Broadcast) return std::nullopt;
      std::vector<Expr> narrow;
      std::vector<Expr> scalar;
      for (const Expr& operand : index->operands) {
        const auto part = narrowed(operand, lane);
        if (!part) return std::nullopt;
        narrow.push_back(part->narrow);
        scalar.push_back(part->scalar);
      }
      result = {with_operands(index, narrow), is_arithmetic ? make(index->op, scalar) : scalar[0]};
      if (index->op == Op::Ramp) result.scalar = scalar[0] + scalar[1] * lane;
    }
    return fits_32_bits(analyzer_.range(result.scalar)) ? std::optional(result) : std::nullopt;
  }

  /// A CPU takes a ramp's address from its base, and gains nothing from narrowing that.
  bool is_wanted(const Expr& index) const {
    return !only_vectors_ || (index->type.lanes > 1 && index->op != Op::Ramp);
  }

  Indices narrow_all(const Indices& indices) {
    return map(indices,
               [&](const Expr& index) { return is_wanted(index) ? narrowed(index).value_or(index) : index; });
  }

  Expr narrow_in(const Expr& node) {
    if (node->op == Op::Load && (!only_vectors_ || node->type.lanes > 1)) {
      return load(node->buffer(), narrow_all(node->operands));
    }
    if (!is_comparison(node->op) || (only_vectors_ && node->type.lanes == 1)) return node;
    const auto left = narrowed(node->operands[0]);
    const auto right = narrowed(node->operands[1]);
    return left && right ? make(node->op, {*left, *right}) : node;
  }

  Stmt narrow_loop(const For& loop, const Stmt& stmt) {
    if (only_vectors_ || !narrowed(loop.start + loop.count)) return stmt;
    const auto start = narrowed(loop.start);
    const auto count = narrowed(loop.count);
    if (!start || !count) return stmt;
    const Expr var = make_var(name_of(loop.var), {DType::I32});
    const Expr as_narrow = cast(DType::I32, cast(DType::I64, var));
    const Stmt body =
        map_exprs(substitute(loop.body, {{loop.var, cast(DType::I64, var)}}), [&](const Expr& expr) {
          return rewrite(expr, [&](const Expr& node) { return equal(node, as_narrow) ? var : node; });
        });
    return For{var, *start, *count, body, loop.kind, loop.axis, loop.peel};
  }

  bool only_vectors_;
  Analyzer analyzer_;
};

}  // namespace

Function narrow_indices(const Function& function) {
  return function.with_body(Narrower(false).run(function.body));
}
Function narrow_vector_indices(const Function& function) {
  return function.with_body(Narrower(true).run(function.body));
}

}  // namespace kiln
