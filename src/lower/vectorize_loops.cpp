// vectorize turns each vector loop into operations on vectors. A condition that differs between lanes becomes
// a mask. It needs lower-blocks first.
//
//   vector for i in range(4):   =>   y[ramp(0, 1, 4)] = x[ramp(0, 1, 4)] when ramp(0, 1, 4) < n
//     if i < n: y[i] = x[i]
#include "lower/vectorize_loops.h"
#include "arith/access.h"
#include "ir/printer.h"
#include "lower/passes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// Runs all iterations of one loop at once. A condition that differs between lanes becomes a mask.
class Vectorizer {
 public:
  explicit Vectorizer(const For& loop) : loop_(loop), lanes_(static_cast<int>(loop.count.as_int().value())) {
    wide_.emplace(loop.var, ramp(loop.start, 1, lanes_));
  }

  Stmt run() { return widen(loop_.body, Expr()); }
  Expr all_lanes(const Expr& expr) { return broadcast(widen(expr), lanes_); }

 private:
  [[noreturn]] void cannot(const std::string& what) const {
    fail("cannot vectorize loop '{}': it holds {}", name_of(loop_.var), what);
  }

  bool varies(const Expr& expr) const { return uses(expr, loop_.var) || uses_any(expr, varying_names_); }

  /// An index that moves by the same stride from lane to lane is a ramp, which a code generator can see.
  /// It may start where the data says, as a gathered row does.
  Expr as_ramp(const Expr& index) const {
    if (index->type != kIndex || uses_any(index, varying_names_)) return {};
    const Linear sum = Linear::of(index);
    const auto stride = stride_along(sum, loop_.var);
    if (!stride) return {};
    return ramp((sum + *stride * Linear::of(loop_.start - loop_.var)).expr(), stride->expr(), lanes_);
  }

  Expr widen(const Expr& expr) {
    if (expr->type.lanes != 1) cannot("a vector already");
    if (const auto found = wide_.find(expr); found != wide_.end()) return found->second;
    if (!varies(expr)) return expr;
    Expr result = as_ramp(expr);
    if (!result.defined()) result = map_operands(expr, [&](const Expr& operand) { return widen(operand); });
    return wide_.emplace(expr, result).first->second;
  }

  /// Inactive lanes must not read.
  static Expr masked(const Expr& value, const Expr& mask) {
    return mask.defined() && value->reads_memory ? if_then_else(mask, value, int_constant(value.dtype(), 0))
                                                 : value;
  }

  Stmt widen(const Let& let, const Expr& mask) {
    if (!let.value.defined()) return let;
    const Expr value = masked(widen(let.value), mask);
    if (value->type.lanes == 1) return Let{let.var, value};
    varying_names_.push_back(let.var);
    return Let{wide_[let.var] = make_var(name_of(let.var), value->type), value};
  }

  Stmt widen(const Store& store, const Expr& mask) {
    if (store.mask.defined()) {
      return widen(If{store.mask, Store{store.buffer, store.indices, store.value}}, mask);
    }
    Indices indices = map(store.indices, [&](const Expr& index) { return widen(index); });
    const bool is_uniform =
        std::ranges::all_of(indices, [](const Expr& index) { return index->type.lanes == 1; });
    if (is_uniform && !mask.defined() && !varies(store.value)) return store;
    if (indices.empty()) cannot(fmt::format("a store of every lane to the scalar '{}'", store.buffer.name()));
    if (is_uniform) indices.back() = broadcast(indices.back(), lanes_);
    return Store{store.buffer, indices, all_lanes(store.value), mask};
  }

  Stmt widen(const If& branch, const Expr& mask) {
    const auto is_uniform = [&](const Expr& part) {
      return !varies(part) && !(mask.defined() && part->reads_memory);
    };
    if (is_uniform(branch.condition)) {
      return If{branch.condition, widen(branch.then, mask), widen(branch.otherwise, mask)};
    }
    const std::vector<Expr> parts = conjuncts(branch.condition);
    if (branch.otherwise.empty() && std::ranges::any_of(parts, is_uniform)) {
      return If{all_of(filter(parts, is_uniform)),
                widen(If{all_of(filter(parts, std::not_fn(is_uniform))), branch.then}, mask)};
    }
    Expr condition = broadcast(masked(widen(branch.condition), mask), lanes_);
    Stmt naming;
    if (condition->reads_memory) {
      const Expr name = make_var("mask", condition->type);
      naming = Let{name, std::exchange(condition, name)};
    }
    const auto within = [&](const Expr& own) { return mask.defined() ? mask & own : own; };
    return sequence(
        {naming, widen(branch.then, within(condition)), widen(branch.otherwise, within(~condition))});
  }

  Stmt widen(const For& inner, const Expr& mask) {
    const Expr bounds = inner.start + inner.count;
    if (varies(bounds) || (mask.defined() && bounds->reads_memory)) {
      cannot("a loop whose bounds differ between lanes");
    }
    return with_body(inner, widen(inner.body, mask));
  }

  Stmt widen(const Stmt& stmt, const Expr& mask) {
    if (stmt.empty()) return stmt;
    return stmt.visit(Overloaded{
        [&](const Sequence&) {
          return map_children(stmt, [&](const Stmt& part) { return widen(part, mask); });
        },
        [&]<typename Kind>(const Kind& statement) -> Stmt {
          if constexpr (std::is_same_v<Kind, Let> || std::is_same_v<Kind, Store> ||
                        std::is_same_v<Kind, If> || std::is_same_v<Kind, For>) {
            return widen(statement, mask);
          } else {
            cannot(fmt::format("'{}'{}", summary(stmt),
                               std::is_same_v<Kind, Block> ? "; run lower-blocks first" : ""));
          }
        },
    });
  }

  const For& loop_;
  int lanes_;
  ExprMap<Expr> wide_;
  std::vector<Expr> varying_names_;
};

Stmt vectorize(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  if (loop == nullptr || loop->kind != LoopKind::Vector) return stmt;
  if (loop->count.as_int() > (1 << 16)) fail("loop '{}' is too long to be a vector", name_of(loop->var));
  if (is_int(loop->count, 1)) return with_values(loop->body, {{loop->var, loop->start}});
  if (const auto private_lanes = with_private_lanes(*loop)) return map_children(*private_lanes, vectorize);
  if (!loop->start->reads_memory) return Vectorizer(*loop).run();
  For named = *loop;
  named.start = make_var("start", loop->var->type);
  return sequence({Let{named.start, loop->start}, Vectorizer(named).run()});
}

}  // namespace

std::optional<Stmt> with_private_lanes(const For& loop) {
  const std::vector<const Alloc*> allocs = find_all<Alloc>(loop.body);
  if (allocs.empty() || !static_shape(allocs[0]->buffer.shape()) || allocs[0]->buffer.rank() == 0)
    return std::nullopt;
  const Buffer& buffer = allocs[0]->buffer;
  const Buffer wide =
      edited(buffer, [&](TensorNode& node) { node.shape.back() = node.shape.back() * loop.count; });
  const Stmt body = rewrite(loop.body, [&](const Stmt& stmt) {
    const bool allocates = stmt.as<Alloc>() != nullptr && stmt.as<Alloc>()->buffer == buffer;
    return allocates || (stmt.as<Free>() != nullptr && stmt.as<Free>()->buffer == buffer) ? Stmt() : stmt;
  });
  const auto in_lane = [&](Indices indices) {
    indices.back() = indices.back() * loop.count + (loop.var - loop.start);
    return indices;
  };
  return sequence({Alloc{wide}, with_body(loop, replace_buffer(body, buffer, wide, in_lane))});
}

Expr vectorized(const Expr& expr, const Expr& var, const Expr& start, int lanes) {
  const For loop{var, start, lanes};
  return Vectorizer(loop).all_lanes(expr);
}

Function vectorize_loops(const Function& function) {
  return function.with_body(rewrite(function.body, vectorize));
}

}  // namespace kiln
