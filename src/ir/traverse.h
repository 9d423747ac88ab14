#pragma once

#include <vector>

#include "ir/stmt.h"
#include "support/function_ref.h"

namespace kiln {

using ExprRewrite = FunctionRef<Expr(const Expr&)>;
using StmtRewrite = FunctionRef<Stmt(const Stmt&)>;

// Every pass is a free function over these few mappers. Each returns its argument if nothing changed.

Expr map_operands(const Expr& expr, ExprRewrite rewrite);

/// Rewrites the statements directly inside `stmt`.
Stmt map_children(const Stmt& stmt, StmtRewrite rewrite);

/// Rewrites the expressions that `stmt` itself holds, but not the variables that it defines.
Stmt map_own_exprs(const Stmt& stmt, ExprRewrite rewrite);

/// Bottom up: `rule` sees each node after its operands, or children, have been rewritten.
Expr rewrite(const Expr& expr, ExprRewrite rule);
Stmt rewrite(const Stmt& stmt, StmtRewrite rule);

/// Top down: the step gets a node, and the way to rewrite its operands. Like every traversal here, it stays
/// linear in the number of nodes however often they are shared.
using TopDownStep = FunctionRef<Expr(const Expr&, ExprRewrite)>;
Expr rewrite_top_down(const Expr& expr, TopDownStep step);

/// Rewrites each whole expression in `stmt` and below.
Stmt map_exprs(const Stmt& stmt, ExprRewrite rewrite);

/// Top down, in program order. `search` enters only the nodes for which `visit` is true.
void search(const Expr& expr, FunctionRef<bool(const Expr&)> visit);
void walk(const Expr& expr, FunctionRef<void(const Expr&)> visit);
void walk(const Stmt& stmt, FunctionRef<void(const Stmt&)> visit);
void walk_exprs(const Stmt& stmt, FunctionRef<void(const Expr&)> visit);
void for_each_child(const Stmt& stmt, FunctionRef<void(const Stmt&)> visit);
void for_each_own_expr(const Stmt& stmt, FunctionRef<void(const Expr&)> visit);

/// Every statement of one kind in `stmt` and below, in program order. They live as long as `stmt`.
template <typename Kind>
std::vector<const Kind*> find_all(const Stmt& stmt) {
  std::vector<const Kind*> found;
  walk(stmt, [&](const Stmt& part) {
    if (const auto* match = part.as<Kind>()) found.push_back(match);
  });
  return found;
}

/// The buffer of every Alloc in `stmt` and below, in program order.
std::vector<Buffer> buffers_allocated(const Stmt& stmt);

/// From variables to the expressions that take their places.
using Substitution = ExprMap<Expr>;

Substitution pair_up(const std::vector<Expr>& vars, const std::vector<Expr>& values);
Expr substitute(const Expr& expr, const Substitution& substitution);
std::vector<Expr> substitute(const std::vector<Expr>& exprs, const Substitution& substitution);
Stmt substitute(const Stmt& stmt, const Substitution& substitution);

/// Like `substitute`, but a value that reads memory is named first, since the statement may change that
/// memory.
Stmt with_values(const Stmt& stmt, const Substitution& substitution);

bool uses(const Expr& expr, const Expr& var);
bool uses(const std::vector<Expr>& exprs, const Expr& var);
bool uses(const Stmt& stmt, const Expr& var);
bool uses_any(const Expr& expr, const std::vector<Expr>& vars);

/// Whether the host can compute it: integer arithmetic and logic over dimensions.
bool is_size(const Expr& expr);

/// The distinct ones, in order of first use.
std::vector<Expr> variables_of(const Expr& expr);
std::vector<Expr> loads_of(const Expr& expr);

/// The symbolic dimensions of a function, in order of first use.
std::vector<Expr> dims_of(const Function& function);

/// A place in a buffer.
struct Element {
  Buffer buffer;
  Indices indices;
};
using ElementRewrite = FunctionRef<Element(Element)>;

/// Redirects every load, store, reduction step and prefetch. Alloc and Free are left alone.
Expr map_elements(const Expr& expr, ElementRewrite rewrite);
Stmt map_elements(const Stmt& stmt, ElementRewrite rewrite);

/// Rewrites the buffer of each Alloc and Free; `map_buffers` also that of each access.
Stmt map_allocations(const Stmt& stmt, FunctionRef<Buffer(const Buffer&)> rewrite);
Stmt map_buffers(const Stmt& stmt, FunctionRef<Buffer(const Buffer&)> rewrite);

/// Puts `to` wherever `from` stands, Alloc and Free included, with `reindex` applied to each access.
Stmt replace_buffer(const Stmt& stmt, const Buffer& from, const Buffer& to,
                    FunctionRef<Indices(const Indices&)> reindex);
Stmt replace_buffer(const Stmt& stmt, const Buffer& from, const Buffer& to);

/// A copy that defines variables, buffers and blocks of its own, so that it can stand beside the original.
Stmt fresh_copy(const Stmt& stmt);

/// Where `expr` first stands among `exprs`; their number if it is not there.
size_t index_of(const std::vector<Expr>& exprs, const Expr& expr);

std::vector<Expr> vars_of(const std::vector<Axis>& axes);
Shape extents_of(const std::vector<Axis>& axes);

/// From each iterator of the block to its binding.
Substitution bindings_of(const Block& block);

}  // namespace kiln
