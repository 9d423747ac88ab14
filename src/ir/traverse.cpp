#include "ir/traverse.h"

#include <unordered_set>

#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// Below this size, visiting a shared subexpression again is cheaper than remembering it.
constexpr int kWorthRemembering = 24;

template <typename Statement, typename Visit>
void each_child_field(Statement& s, const Visit& visit) {
  using Kind = std::remove_const_t<Statement>;
  if constexpr (std::is_same_v<Kind, If>) {
    visit(s.then);
    visit(s.otherwise);
  } else if constexpr (std::is_same_v<Kind, Block>) {
    visit(s.init);
    visit(s.body);
  } else if constexpr (std::is_same_v<Kind, For>) {
    visit(s.body);
  } else if constexpr (std::is_same_v<Kind, Sequence>) {
    for (auto& part : s.statements) visit(part);
  }
}

template <typename Statement, typename Visit>
void each_expr_field(Statement& s, const Visit& visit) {
  using Kind = std::remove_const_t<Statement>;
  const auto optional = [&](auto& expr) {
    if (expr.defined()) visit(expr);
  };
  if constexpr (std::is_same_v<Kind, Let> || std::is_same_v<Kind, Evaluate>) {
    optional(s.value);
  } else if constexpr (std::is_same_v<Kind, Store>) {
    optional(s.mask);
    std::ranges::for_each(s.indices, visit);
    visit(s.value);
  } else if constexpr (std::is_same_v<Kind, Reduce>) {
    std::ranges::for_each(s.indices, visit);
    std::ranges::for_each(s.values, visit);
  } else if constexpr (std::is_same_v<Kind, Alloc> || std::is_same_v<Kind, If>) {
    optional(s.condition);
  } else if constexpr (std::is_same_v<Kind, For>) {
    visit(s.start);
    visit(s.count);
  } else if constexpr (std::is_same_v<Kind, Block>) {
    for (auto& iterator : s.iterators) visit(iterator.extent);
    std::ranges::for_each(s.bindings, visit);
    visit(s.predicate);
  }
}

/// Top down: `step` gets a node and the way to rewrite its operands. The work stays linear in the
/// number of nodes, however often they are shared.
class Rewriter {
 public:
  using Step = FunctionRef<Expr(const Expr&, ExprRewrite)>;

  static Expr run(const Expr& expr, Step step) { return Rewriter(step).visit(expr); }

 private:
  explicit Rewriter(Step step) : step_(step) {}

  Expr visit(const Expr& expr) {
    const auto recurse = [&](const Expr& operand) { return visit(operand); };
    if (expr->size <= kWorthRemembering) return step_(expr, recurse);
    if (const auto found = done_.find(expr.operator->()); found != done_.end()) return found->second;
    return done_.emplace(expr.operator->(), step_(expr, recurse)).first->second;
  }

  Step step_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

/// Visits the nodes that `visit` lets it enter, and large shared ones only once.
void search(const Expr& expr, FunctionRef<bool(const Expr&)> visit, std::unordered_set<const ExprNode*>& seen) {
  if (expr->size > kWorthRemembering && !seen.insert(expr.operator->()).second) return;
  if (!visit(expr)) return;
  for (const Expr& operand : expr->operands) search(operand, visit, seen);
}

void search(const Expr& expr, FunctionRef<bool(const Expr&)> visit) {
  std::unordered_set<const ExprNode*> seen;
  search(expr, visit, seen);
}

void add_once(std::vector<Expr>& to, const Expr& expr) {
  if (index_of(to, expr) == to.size()) to.push_back(expr);
}

}  // namespace

Expr map_operands(const Expr& expr, ExprRewrite rewrite) {
  if (expr->operands.empty()) return expr;
  std::vector<Expr> operands = map(expr->operands, rewrite);
  return std::ranges::equal(operands, expr->operands, identical) ? expr : with_operands(expr, std::move(operands));
}

Stmt map_children(const Stmt& stmt, StmtRewrite rewrite) {
  if (stmt.empty()) return stmt;
  return stmt.visit([&]<typename Kind>(Kind copy) -> Stmt {
    bool changed = false;
    each_child_field(copy, [&](Stmt& child) {
      if (child.empty()) return;
      Stmt result = rewrite(child);
      changed |= !result.identical(child);
      child = std::move(result);
    });
    if (!changed) return stmt;
    if constexpr (std::is_same_v<Kind, Sequence>) return sequence(copy.statements);
    return copy;
  });
}

Stmt map_own_exprs(const Stmt& stmt, ExprRewrite rewrite) {
  if (stmt.empty() || stmt.as<Sequence>() != nullptr) return stmt;
  return stmt.visit([&](auto copy) -> Stmt {
    bool changed = false;
    each_expr_field(copy, [&](Expr& expr) {
      Expr result = rewrite(expr);
      changed |= !identical(result, expr);
      expr = std::move(result);
    });
    return changed ? Stmt(std::move(copy)) : stmt;
  });
}

Expr rewrite(const Expr& expr, ExprRewrite rule) {
  return Rewriter::run(expr, [&](const Expr& node, ExprRewrite recurse) {
    const std::vector<Expr> operands = map(node->operands, recurse);
    if (std::ranges::equal(operands, node->operands, identical)) return rule(node);
    // The node may fold to one of its operands, which the rule has already seen.
    const Expr rebuilt = with_operands(node, operands);
    const auto is_result = [&](const Expr& operand) { return identical(operand, rebuilt); };
    return std::ranges::any_of(operands, is_result) ? rebuilt : rule(rebuilt);
  });
}

Stmt rewrite(const Stmt& stmt, StmtRewrite rule) {
  const Stmt inside = map_children(stmt, [&](const Stmt& child) { return rewrite(child, rule); });
  // A sequence may have shrunk to one statement, which the rule has already seen.
  const bool collapsed = stmt.as<Sequence>() != nullptr && inside.as<Sequence>() == nullptr;
  return inside.empty() || collapsed ? inside : rule(inside);
}

Stmt map_exprs(const Stmt& stmt, ExprRewrite rewrite) {
  return kiln::rewrite(stmt, [&](const Stmt& part) { return map_own_exprs(part, rewrite); });
}

void walk(const Expr& expr, FunctionRef<void(const Expr&)> visit) {
  search(expr, [&](const Expr& node) {
    visit(node);
    return true;
  });
}

void for_each_child(const Stmt& stmt, FunctionRef<void(const Stmt&)> visit) {
  if (stmt.empty()) return;
  stmt.visit([&](const auto& statement) {
    each_child_field(statement, [&](const Stmt& child) {
      if (!child.empty()) visit(child);
    });
  });
}

void for_each_own_expr(const Stmt& stmt, FunctionRef<void(const Expr&)> visit) {
  if (!stmt.empty()) stmt.visit([&](const auto& statement) { each_expr_field(statement, visit); });
}

void walk(const Stmt& stmt, FunctionRef<void(const Stmt&)> visit) {
  if (stmt.empty()) return;
  visit(stmt);
  for_each_child(stmt, [&](const Stmt& child) { walk(child, visit); });
}

void walk_exprs(const Stmt& stmt, FunctionRef<void(const Expr&)> visit) {
  walk(stmt, [&](const Stmt& part) { for_each_own_expr(part, [&](const Expr& expr) { walk(expr, visit); }); });
}

Substitution pair_up(const std::vector<Expr>& vars, const std::vector<Expr>& values) {
  KILN_ASSERT(vars.size() == values.size());
  Substitution substitution;
  for (size_t i = 0; i < vars.size(); ++i) substitution.emplace(vars[i], values[i]);
  return substitution;
}

Expr substitute(const Expr& expr, const Substitution& substitution) {
  uint64_t bits = 0;
  for (const auto& [var, value] : substitution) bits |= var->variable_bits;
  return Rewriter::run(expr, [&](const Expr& node, ExprRewrite recurse) {
    if ((node->variable_bits & bits) == 0) return node;
    if (node->op != Op::Var) return map_operands(node, recurse);
    const auto found = substitution.find(node);
    return found == substitution.end() ? node : found->second;
  });
}

std::vector<Expr> substitute(const std::vector<Expr>& exprs, const Substitution& substitution) {
  return map(exprs, [&](const Expr& expr) { return substitute(expr, substitution); });
}

Stmt substitute(const Stmt& stmt, const Substitution& substitution) {
  return map_exprs(stmt, [&](const Expr& expr) { return substitute(expr, substitution); });
}

Stmt with_values(const Stmt& stmt, const Substitution& substitution) {
  std::vector<Expr> named;
  for (const auto& [var, value] : substitution) {
    if (value->reads_memory) named.push_back(var);
  }
  std::ranges::sort(named, [](const Expr& a, const Expr& b) { return compare(a, b) < 0; });
  Substitution values = substitution;
  std::vector<Stmt> parts;
  for (const Expr& var : named) {
    const Expr name = make_var(name_of(var), var->type);
    parts.emplace_back(Let{name, std::exchange(values[var], name)});
  }
  parts.push_back(substitute(stmt, values));
  return sequence(parts);
}

bool uses(const Expr& expr, const Expr& var) {
  bool found = false;
  search(expr, [&](const Expr& node) {
    found = found || (node->op == Op::Var && equal(node, var));
    return !found && (node->variable_bits & var->variable_bits) != 0;
  });
  return found;
}

bool uses(const std::vector<Expr>& exprs, const Expr& var) {
  return std::ranges::any_of(exprs, [&](const Expr& expr) { return uses(expr, var); });
}

bool uses(const Stmt& stmt, const Expr& var) {
  bool found = false;
  for_each_own_expr(stmt, [&](const Expr& expr) { found = found || uses(expr, var); });
  for_each_child(stmt, [&](const Stmt& child) { found = found || uses(child, var); });
  return found;
}

bool uses_any(const Expr& expr, const std::vector<Expr>& vars) {
  return std::ranges::any_of(vars, [&](const Expr& var) { return uses(expr, var); });
}

std::vector<Expr> variables_of(const Expr& expr) {
  std::vector<Expr> vars;
  search(expr, [&](const Expr& node) {
    if (node->op == Op::Var) add_once(vars, node);
    return node->variable_bits != 0;
  });
  return vars;
}

std::vector<Expr> loads_of(const Expr& expr) {
  std::vector<Expr> loads;
  search(expr, [&](const Expr& node) {
    if (node->op == Op::Load) add_once(loads, node);
    return node->reads_memory;
  });
  return loads;
}

std::vector<Expr> dims_of(const Function& function) {
  std::vector<Expr> dims;
  const auto note = [&](const Expr& node) {
    if (is_dim(node)) add_once(dims, node);
  };
  const auto allocated = map(find_all<Alloc>(function.body), &Alloc::buffer);
  for (const Buffer& buffer : concatenated(function.parameters(), allocated)) {
    for (const Expr& extent : buffer.shape()) walk(extent, note);
  }
  walk_exprs(function.body, note);
  return dims;
}

Expr map_elements(const Expr& expr, ElementRewrite rewrite) {
  return Rewriter::run(expr, [&](const Expr& node, ExprRewrite recurse) {
    if (node->op != Op::Load && node->op != Op::Prefetch) return map_operands(node, recurse);
    auto [buffer, indices] = rewrite({node->buffer(), map(node->operands, recurse)});
    if (node->op == Op::Load) return load(buffer, std::move(indices));
    return prefetch(buffer, std::move(indices), std::get<PrefetchHint>(node->payload).cache_level);
  });
}

Stmt map_elements(const Stmt& stmt, ElementRewrite rewrite) {
  return kiln::rewrite(stmt, [&](const Stmt& original) -> Stmt {
    Stmt part = map_own_exprs(original, [&](const Expr& expr) { return map_elements(expr, rewrite); });
    if (const auto* store = part.as<Store>()) {
      auto [buffer, indices] = rewrite({store->buffer, store->indices});
      return Store{buffer, std::move(indices), store->value, store->mask};
    }
    if (const auto* step = part.as<Reduce>()) {
      const auto elements = map(step->buffers, [&](const Buffer& buffer) { return rewrite({buffer, step->indices}); });
      for (const Element& element : elements) KILN_ASSERT(equal(element.indices, elements[0].indices));
      return Reduce{step->reducer, map(elements, &Element::buffer), elements[0].indices, step->values};
    }
    return part;
  });
}

Stmt map_buffers(const Stmt& stmt, FunctionRef<Buffer(const Buffer&)> rewrite) {
  const Stmt accessed = map_elements(stmt, [&](Element element) {
    return Element{rewrite(element.buffer), std::move(element.indices)};
  });
  return map_allocations(accessed, rewrite);
}

Stmt map_allocations(const Stmt& stmt, FunctionRef<Buffer(const Buffer&)> rewrite) {
  return kiln::rewrite(stmt, [&](const Stmt& part) -> Stmt {
    if (const auto* alloc = part.as<Alloc>()) return Alloc{rewrite(alloc->buffer), alloc->condition};
    if (const auto* free = part.as<Free>()) return Free{rewrite(free->buffer)};
    return part;
  });
}

Stmt replace_buffer(const Stmt& stmt, const Buffer& from, const Buffer& to,
                    FunctionRef<Indices(const Indices&)> reindex) {
  const Stmt accessed = map_elements(stmt, [&](Element element) {
    return element.buffer == from ? Element{to, reindex(element.indices)} : std::move(element);
  });
  return map_allocations(accessed, [&](const Buffer& buffer) { return buffer == from ? to : buffer; });
}

Stmt replace_buffer(const Stmt& stmt, const Buffer& from, const Buffer& to) {
  return map_buffers(stmt, [&](const Buffer& buffer) { return buffer == from ? to : buffer; });
}

Stmt fresh_copy(const Stmt& stmt) {
  Substitution vars;
  BufferMap<Buffer> buffers;
  const auto renew = [&](Expr& var) { var = vars.emplace(var, make_var(name_of(var), var->type)).first->second; };
  Stmt copy = rewrite(stmt, [&](const Stmt& part) {
    return part.visit(Overloaded{
        [&](Let let) -> Stmt {
          renew(let.var);
          return let;
        },
        [&](For loop) -> Stmt {
          renew(loop.var);
          return loop;
        },
        [&](Block block) -> Stmt {
          block.id = next_id();
          for (Iterator& iterator : block.iterators) renew(iterator.var);
          return block;
        },
        [&](const Alloc& alloc) {
          buffers.emplace(alloc.buffer, clone(alloc.buffer, alloc.buffer.name()));
          return part;
        },
        [&](const auto&) { return part; },
    });
  });
  if (!vars.empty()) copy = substitute(copy, vars);
  if (buffers.empty()) return copy;
  return map_buffers(copy, [&](const Buffer& buffer) { return buffers.contains(buffer) ? buffers.at(buffer) : buffer; });
}

size_t index_of(const std::vector<Expr>& exprs, const Expr& expr) {
  return std::ranges::find_if(exprs, [&](const Expr& other) { return equal(other, expr); }) - exprs.begin();
}

std::vector<Expr> vars_of(const std::vector<Axis>& axes) { return map(axes, &Axis::var); }
Shape extents_of(const std::vector<Axis>& axes) { return map(axes, &Axis::extent); }

Substitution bindings_of(const Block& block) { return pair_up(map(block.iterators, &Iterator::var), block.bindings); }

}  // namespace kiln
