// narrow-indices computes an index, a comparison or a loop in 32 bits where the ranges prove that every step
// of it fits. narrow-vector-indices does so only for masks and for the indices of gathers and scatters, which
// is where a CPU gains.
#include "arith/analyzer.h"
#include "ir/traverse.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

bool has_narrow_form(Op op) { return has(op, OpFlag::Arithmetic) && op != Op::Abs; }

bool fits_32_bits(Range range) {
  return range.min >= std::numeric_limits<int32_t>::min() && range.max <= std::numeric_limits<int32_t>::max();
}

class Narrower {
 public:
  explicit Narrower(bool only_vectors) : only_vectors_(only_vectors) {}

  Stmt run(const Stmt& original) {
    if (const auto* loop = original.as<For>(); loop != nullptr && !only_vectors_) return narrow_loop(*loop);
    if (const auto* let = original.as<Let>(); let != nullptr && let->value.defined() && !only_vectors_) {
      const auto value = is_index(let->value) ? narrowed(let->value) : std::nullopt;
      if (value) return Let{narrow_variable(let->var), *value};
    }
    Stmt stmt = map_children(original, analyzer_, [&](const Stmt& child) { return run(child); });
    if (const auto* store = stmt.as<Store>()) {
      return Store{store->buffer, narrow_all(store->indices), narrow_in(store->value),
                   store->mask.defined() ? narrow_in(store->mask) : Expr()};
    }
    return map_own_exprs(stmt, [&](const Expr& expr) { return narrow_in(expr); });
  }

 private:
  Expr narrow_variable(const Expr& var) { return variables_[var] = make_var(name_of(var), {DType::I32}); }

  /// The same value in 32 bits, if it and every step towards it fit.
  std::optional<Expr> narrowed(const Expr& index) {
    const Analyzer::Scope scope(analyzer_);
    if (index->type.lanes > 1) analyzer_.bind(lane_, 0, index->type.lanes);
    const auto both = narrow_with_scalar(index);
    return both ? std::optional(both->narrow) : std::nullopt;
  }

  struct Versions {
    Expr narrow;
    /// One lane of the original, which the analyzer can bound.
    Expr scalar;
  };

  std::optional<Versions> narrow_with_scalar(const Expr& index) {
    if (index.dtype() != DType::I64 || index->reads_memory) return std::nullopt;
    if (variables_.contains(index)) return Versions{variables_.at(index), index};
    const bool is_arithmetic = has_narrow_form(index->op) || index->op == Op::Xor;
    const bool chooses = index->op == Op::Select && index->type.lanes == 1 && !only_vectors_;
    if (index->type.lanes == 1 && (only_vectors_ || (!is_arithmetic && !chooses))) {
      if (!fits_32_bits(analyzer_.range(index))) return std::nullopt;
      return Versions{cast(DType::I32, only_vectors_ ? index : narrow_in(index)), index};
    }
    if (!is_arithmetic && !chooses && index->op != Op::Ramp && index->op != Op::Broadcast) {
      return std::nullopt;
    }

    std::vector<Expr> narrow;
    std::vector<Expr> scalar;
    for (const Expr& operand : index->operands) {
      const auto part =
          operand->type == kBool ? Versions{narrow_in(operand), operand} : narrow_with_scalar(operand);
      if (!part) return std::nullopt;
      narrow.push_back(part->narrow);
      scalar.push_back(part->scalar);
    }
    Versions result{with_operands(index, narrow), scalar[0]};
    if (is_arithmetic || chooses) result.scalar = make(index->op, scalar);
    if (index->op == Op::Ramp) result.scalar = scalar[0] + scalar[1] * lane_;
    // Hardware truncates, which is the same as flooring where nothing is negative.
    const auto is_natural = [&](const Expr& operand) { return analyzer_.range(operand).min >= 0; };
    if (!only_vectors_ && (index->op == Op::FloorDiv || index->op == Op::FloorMod) &&
        std::ranges::all_of(scalar, is_natural)) {
      result.narrow = make(index->op == Op::FloorDiv ? Op::Div : Op::Rem, narrow);
    }
    return fits_32_bits(analyzer_.range(result.scalar)) ? std::optional(result) : std::nullopt;
  }

  /// A CPU takes a ramp's address from its base, and gains nothing from narrowing that.
  bool is_wanted(const Expr& index) const {
    return !only_vectors_ || (index->type.lanes > 1 && index->op != Op::Ramp);
  }

  Indices narrow_all(const Indices& indices) {
    return map(indices, [&](const Expr& index) {
      const auto narrow = is_wanted(index) ? narrowed(index) : std::nullopt;
      return narrow ? *narrow : narrow_in(index);
    });
  }

  /// A ramp against one number, as in the mask of a tail. However large they are, only a short distance
  /// between them matters.
  std::optional<Expr> by_distance(const Expr& test) const {
    const size_t side = test->operands[0]->op == Op::Ramp ? 0 : 1;
    const Expr& lanes = test->operands[side];
    const Expr& limit = test->operands[1 - side];
    if (lanes->op != Op::Ramp || limit->op != Op::Broadcast || lanes.dtype() != DType::I64 ||
        !is_int(lanes->operands[1], 1) || !analyzer_.is_tame(test)) {
      return std::nullopt;
    }
    const int count = lanes->type.lanes;
    const Expr distance = min(max(limit->operands[0] - lanes->operands[0], -1), count);
    std::vector<Expr> sides(2, broadcast(cast(DType::I32, distance), count));
    sides[side] = ramp(int_constant(DType::I32, 0), int_constant(DType::I32, 1), count);
    return make(test->op, sides);
  }

  /// Narrows the indices and comparisons in an expression, which keeps its own type.
  Expr narrow_in(const Expr& expr) {
    return rewrite_top_down(expr, [&](const Expr& node, ExprRewrite inner) {
      if (node->op == Op::Var) {
        return variables_.contains(node) ? cast(DType::I64, variables_.at(node)) : node;
      }
      if (node->op == Op::Load) return load(node->buffer(), narrow_all(node->operands));
      if (has(node->op, OpFlag::Compares) && (!only_vectors_ || node->type.lanes > 1)) {
        const auto left = narrowed(node->operands[0]);
        const auto right = narrowed(node->operands[1]);
        if (left && right) return make(node->op, {*left, *right});
        if (const auto test = only_vectors_ ? by_distance(node) : std::nullopt) return *test;
      }
      if (!only_vectors_ && is_index(node) && has_narrow_form(node->op)) {
        if (const auto narrow = narrowed(node)) return cast(DType::I64, *narrow);
      }
      return map_operands(node, inner);
    });
  }

  Stmt narrow_loop(const For& loop) {
    For result = loop;
    const auto start = narrowed(loop.start);
    const auto count = narrowed(loop.count);
    // Bindings must go on showing which loops drive them.
    const bool fits =
        start && count && narrowed(loop.start + loop.count) && find_all<Block>(loop.body).empty();
    result.start = fits ? *start : narrow_in(loop.start);
    result.count = fits ? *count : narrow_in(loop.count);
    if (fits) result.var = narrow_variable(loop.var);
    const Analyzer::Scope scope(analyzer_);
    analyzer_.bind(loop);
    if (!loop.body.empty()) result.body = run(loop.body);
    variables_.erase(loop.var);
    return result;
  }

  bool only_vectors_;
  Analyzer analyzer_;
  const Expr lane_ = make_var("lane");
  /// The 32-bit twins of loop variables and lets.
  Substitution variables_;
};

}  // namespace

Function narrow_indices(const Function& function) {
  return function.with_body(Narrower(/*only_vectors=*/false).run(function.body));
}

Function narrow_vector_indices(const Function& function) {
  return function.with_body(Narrower(/*only_vectors=*/true).run(function.body));
}

}  // namespace kiln
