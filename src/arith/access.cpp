#include "arith/access.h"

#include <unordered_set>

#include "ir/intrinsic.h"
#include "support/containers.h"

namespace kiln {
namespace {

class Collector {
 public:
  std::vector<Access> run(const Stmt& stmt) {
    collect(stmt);
    return std::move(accesses_);
  }

 private:
  Expr resolved(const Expr& expr) const { return values_.empty() ? expr : substitute(expr, values_); }

  void note(Access::Kind kind, const Buffer& buffer, const Indices& indices) {
    const auto widened = [&](const Expr& index) { return cast(DType::I64, resolved(index)); };
    accesses_.push_back({kind, buffer, map(indices, widened), sweeps_, conditions_});
  }

  template <typename Part>
  void collect_under(const Expr& condition, const Part& part) {
    conditions_.push_back(resolved(condition));
    collect(part);
    conditions_.pop_back();
  }

  void collect(const Expr& expr) {
    std::unordered_set<const ExprNode*> seen;
    collect(expr, seen);
  }

  void collect(const Expr& expr, std::unordered_set<const ExprNode*>& seen) {
    if (expr->op == Op::Call) return collect(described(expr));
    if (expr->op != Op::Prefetch && (!expr->reads_memory || !seen.insert(expr.operator->()).second)) return;
    if (expr->op == Op::IfThenElse) {
      collect(expr->operands[0], seen);
      collect_under(expr->operands[0], expr->operands[1]);
      return collect_under(negated(expr->operands[0]), expr->operands[2]);
    }
    for (const Expr& operand : expr->operands) collect(operand, seen);
    if (expr->op == Op::Load) note(Access::Kind::Read, expr->buffer(), expr->operands);
    if (expr->op == Op::Prefetch) note(Access::Kind::Prefetch, expr->buffer(), expr->operands);
  }

  void collect(const Stmt& stmt) {
    if (stmt.empty()) return;
    for_each_own_expr(stmt, [&](const Expr& expr) { collect(expr); });
    stmt.visit(Overloaded{
        [&](const Let& let) {
          if (let.value.defined()) values_[let.var] = resolved(let.value);
        },
        [&](const Store& store) {
          note(Access::Kind::Write, store.buffer, store.indices);
          if (store.mask.defined()) accesses_.back().conditions.push_back(resolved(store.mask));
        },
        [&](const Reduce& step) {
          for (const Buffer& buffer : step.buffers) note(Access::Kind::ReductionStep, buffer, step.indices);
        },
        [&](const If& branch) {
          collect_under(branch.condition, branch.then);
          collect_under(negated(branch.condition), branch.otherwise);
        },
        [&](const For& loop) {
          sweeps_.push_back({loop.var, resolved(loop.start), resolved(loop.count)});
          collect(loop.body);
          sweeps_.pop_back();
        },
        [&](const Block& block) {
          for (size_t i = 0; i < block.bindings.size(); ++i) {
            values_[block.iterators[i].var] = resolved(block.bindings[i]);
          }
          collect_under(block.predicate, block.init);
          collect_under(block.predicate, block.body);
          for (const Iterator& iterator : block.iterators) values_.erase(iterator.var);
        },
        [&](const auto&) { for_each_child(stmt, [&](const Stmt& child) { collect(child); }); },
    });
  }

  std::vector<Access> accesses_;
  std::vector<Sweep> sweeps_;
  std::vector<Expr> conditions_;
  Substitution values_;
};

std::vector<Buffer> buffers_where(const Stmt& stmt, FunctionRef<bool(const Access&)> wanted) {
  std::vector<Buffer> buffers;
  for (const Access& access : accesses_of(stmt)) {
    if (wanted(access)) append_unique(buffers, access.buffer);
  }
  return buffers;
}

std::optional<Span> constant_span(const std::vector<Access>& accesses, size_t dimension, Analyzer& analyzer) {
  std::optional<Linear> anchor;
  Range offsets = Range::point(0);
  for (const Access& access : accesses) {
    const Analyzer::Scope scope(analyzer);
    access.enter(analyzer);
    const auto bounds = bounds_of(access.indices[dimension], access.sweeps, analyzer);
    if (!bounds) return std::nullopt;
    if (!anchor) anchor = bounds->min;
    const Linear offset = analyzer.canonical((bounds->min - *anchor).expr());
    offsets = hull(offsets, analyzer.range(offset) + Range{0, bounds->width});
  }
  const Range size = analyzer.range(accesses[0].buffer.shape()[dimension]);
  // Past this, a constant bound comes from the range of a symbolic dimension and says nothing.
  constexpr int64_t kLargestOfUnknown = 1 << 16;
  const int64_t limit = size.is_point() ? size.max : std::min(size.max, kLargestOfUnknown);
  if (!offsets.is_finite() || __int128{offsets.max} - offsets.min + 1 >= limit) return std::nullopt;
  return Span{(*anchor + offsets.min).expr(), int_constant(DType::I64, offsets.max - offsets.min + 1)};
}

}  // namespace

std::vector<Expr> Access::swept_vars() const { return map(sweeps, &Sweep::var); }

void Access::enter(Analyzer& analyzer) const {
  for (const Sweep& sweep : sweeps) analyzer.bind(sweep.var, sweep.start, sweep.count);
  for (const Expr& condition : conditions) analyzer.assume(condition);
}

std::vector<Access> accesses_of(const Stmt& stmt) { return Collector().run(stmt); }

std::vector<Access> accesses_of(const Stmt& stmt, const Buffer& buffer) {
  return filter(accesses_of(stmt), [&](const Access& access) { return access.buffer == buffer; });
}

std::vector<Buffer> buffers_read(const Stmt& stmt) {
  return buffers_where(stmt, [](const Access& access) { return access.kind == Access::Kind::Read; });
}

std::vector<Buffer> buffers_written(const Stmt& stmt) {
  return buffers_where(stmt, std::mem_fn(&Access::writes));
}

std::vector<Span> region_of(const std::vector<Access>& accesses, Analyzer& analyzer) {
  const Shape& shape = accesses.at(0).buffer.shape();
  std::vector<Span> region;
  for (size_t i = 0; i < shape.size(); ++i) {
    region.push_back(
        constant_span(accesses, i, analyzer).value_or(Span{int_constant(DType::I64, 0), shape[i]}));
  }
  return region;
}

Linear address_of(const Buffer& buffer, const Indices& indices, Analyzer& analyzer) {
  return analyzer.canonical(position_of(buffer, indices));
}

std::optional<Linear> stride_along(const Linear& address, const Expr& var) {
  const auto [stride, rest] = address.split_by(Term{var, 1});
  const auto mentions = [&](const Term& term) { return uses(term.atom, var); };
  if (std::ranges::any_of(stride.terms(), mentions) || std::ranges::any_of(rest.terms(), mentions)) {
    return std::nullopt;
  }
  return stride;
}

}  // namespace kiln
