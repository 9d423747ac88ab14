#include "schedule/edit.h"

#include "support/containers.h"

namespace kiln {

int64_t id_of(const Stmt& loop_or_block) {
  if (const auto* loop = loop_or_block.as<For>()) return loop->id();
  const auto* block = loop_or_block.as<Block>();
  return block == nullptr ? 0 : block->id;
}

Stmt edit_at(const Stmt& body, int64_t id, StmtRewrite edit) {
  if (id_of(body) == id) return edit(body);
  Stmt result = map_children(body, [&](const Stmt& child) { return edit_at(child, id, edit); });
  const bool is_emptied =
      !result.identical(body) && result.as<For>() != nullptr && find_all<Block>(result).empty();
  return is_emptied ? Stmt() : result;
}

Stmt replace(const Stmt& body, const Stmt& loop_or_block, const Stmt& replacement) {
  return edit_at(body, id_of(loop_or_block), [&](const Stmt&) { return replacement; });
}

Stmt insert_before(const Stmt& body, const Stmt& loop_or_block, const Stmt& addition) {
  return edit_at(body, id_of(loop_or_block), [&](const Stmt& old) { return sequence({addition, old}); });
}

Stmt insert_after(const Stmt& body, const Stmt& loop_or_block, const Stmt& addition) {
  return edit_at(body, id_of(loop_or_block), [&](const Stmt& old) { return sequence({old, addition}); });
}

Stmt with_predicate(const Stmt& body, const Expr& condition) {
  if (is_true(condition)) return body;
  if (const auto* block = body.as<Block>()) {
    Block narrower = *block;
    narrower.predicate = condition & block->predicate;
    return narrower;
  }
  return map_children(body, [&](const Stmt& child) { return with_predicate(child, condition); });
}

Stmt with_identity_of(const Stmt& nest, const Block& old) {
  return rewrite(nest, [&](const Stmt& stmt) -> Stmt {
    if (stmt.as<Block>() == nullptr) return stmt;
    Block same = *stmt.as<Block>();
    same.id = old.id;
    same.name = old.name;
    return same;
  });
}

Stmt with_unique_names(const Stmt& stmt, std::set<std::string>& taken) {
  // Blocks choose first: users look them up by the names of their tensors.
  std::unordered_map<int64_t, std::string> names;
  for (const Block* block : find_all<Block>(stmt)) names[block->id] = claim_name(taken, block->name);
  Substitution vars;
  for (const For* loop : find_all<For>(stmt)) {
    vars[loop->var] = renamed(loop->var, claim_name(taken, name_of(loop->var)));
  }
  return rewrite(substitute(stmt, vars), [&](const Stmt& part) {
    return part.visit(Overloaded{
        [&](For loop) -> Stmt {
          loop.var = vars.at(loop.var);
          return loop;
        },
        [&](Block block) -> Stmt {
          block.name = names.at(block.id);
          return block;
        },
        [&](const auto&) { return part; },
    });
  });
}

}  // namespace kiln
