// Redirecting accesses from one buffer, or one element, to another.
#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {

Expr map_elements(const Expr& expr, ElementRewrite rewrite) {
  return rewrite_top_down(expr, [&](const Expr& node, ExprRewrite recurse) {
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
      const auto elements =
          map(step->buffers, [&](const Buffer& buffer) { return rewrite({buffer, step->indices}); });
      for (const Element& element : elements) KILN_ASSERT(equal(element.indices, elements[0].indices));
      return Reduce{step->reducer, map(elements, &Element::buffer), elements[0].indices, step->values};
    }
    return part;
  });
}

Stmt map_buffers(const Stmt& stmt, FunctionRef<Buffer(const Buffer&)> rewrite) {
  const Stmt accessed = map_elements(
      stmt, [&](Element element) { return Element{rewrite(element.buffer), std::move(element.indices)}; });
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

}  // namespace kiln
