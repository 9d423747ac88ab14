// Finding and replacing variables.
#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

void add_once(std::vector<Expr>& to, const Expr& expr) {
  if (index_of(to, expr) == to.size()) to.push_back(expr);
}

bool is_host_operation(const Expr& node) {
  if (is_float(node.dtype())) return false;
  switch (node->op) {
    case Op::And:
    case Op::Or: return node.dtype() == DType::Bool;
    case Op::Var: return is_dim(node);
    case Op::Const:
    case Op::Cast:
    case Op::Not:
    case Op::Select:
    case Op::IfThenElse: return true;
    default: return has(node->op, OpFlag::Arithmetic) || has(node->op, OpFlag::Compares);
  }
}

}  // namespace

Substitution pair_up(const std::vector<Expr>& vars, const std::vector<Expr>& values) {
  KILN_ASSERT(vars.size() == values.size());
  Substitution substitution;
  for (size_t i = 0; i < vars.size(); ++i) substitution.emplace(vars[i], values[i]);
  return substitution;
}

Expr substitute(const Expr& expr, const Substitution& substitution) {
  uint64_t bits = 0;
  for (const auto& [var, value] : substitution) bits |= var->variable_bits;
  return rewrite_top_down(expr, [&](const Expr& node, ExprRewrite recurse) {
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

bool is_size(const Expr& expr) {
  bool holds = true;
  search(expr, [&](const Expr& node) { return holds = holds && is_host_operation(node); });
  return holds;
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
  const auto allocated = buffers_allocated(function.body);
  for (const Buffer& buffer : concatenated(function.parameters(), allocated)) {
    for (const Expr& size : sizes_of(buffer)) walk(size, note);
  }
  walk_exprs(function.body, note);
  return dims;
}

Stmt fresh_copy(const Stmt& stmt) {
  Substitution vars;
  BufferMap<Buffer> buffers;
  const auto renew = [&](Expr& var) {
    var = vars.emplace(var, make_var(name_of(var), var->type)).first->second;
  };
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
  return map_buffers(
      copy, [&](const Buffer& buffer) { return buffers.contains(buffer) ? buffers.at(buffer) : buffer; });
}

size_t index_of(const std::vector<Expr>& exprs, const Expr& expr) {
  return std::ranges::find_if(exprs, [&](const Expr& other) { return equal(other, expr); }) - exprs.begin();
}

std::vector<Expr> vars_of(const std::vector<Axis>& axes) { return map(axes, &Axis::var); }
Shape extents_of(const std::vector<Axis>& axes) { return map(axes, &Axis::extent); }

Substitution bindings_of(const Block& block) {
  return pair_up(map(block.iterators, &Iterator::var), block.bindings);
}

}  // namespace kiln
