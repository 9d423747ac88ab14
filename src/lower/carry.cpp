#include "lower/carry.h"

#include "ir/traverse.h"

namespace kiln {
namespace {

Stmt with_single(const Stmt& stmt, const Buffer& buffer) {
  return replace_buffer(stmt, buffer,
                        edited(buffer, [](TensorNode& node) { node.buffering = Buffering::Single; }));
}

/// The double and rolling buffers that are allocated in `stmt`, but in no loop of it.
void find_carried(const Stmt& stmt, std::vector<Buffer>& found) {
  const auto* alloc = stmt.as<Alloc>();
  if (alloc != nullptr && alloc->buffer->buffering != Buffering::Single) found.push_back(alloc->buffer);
  if (stmt.as<For>() == nullptr) for_each_child(stmt, [&](const Stmt& child) { find_carried(child, found); });
}

Stmt carry_all(const Stmt& stmt, Buffering kind, Carry carry, Analyzer& analyzer);

Stmt carry_in_loop(const Stmt& stmt, Buffering kind, Carry carry, Analyzer& analyzer) {
  const auto* loop = stmt.as<For>();
  if (loop == nullptr) return stmt;
  std::vector<Stmt> parts = statements_of(loop->body);
  const auto alloc = std::ranges::find_if(parts, [&](const Stmt& part) {
    return part.as<Alloc>() != nullptr && part.as<Alloc>()->buffer->buffering == kind;
  });
  if (alloc == parts.end()) return stmt;
  const Buffer buffer = alloc->as<Alloc>()->buffer;
  const bool is_plain = !is_concurrent(loop->kind) && is_index(loop->start + loop->count) &&
                        !alloc->as<Alloc>()->condition.defined();
  parts.erase(alloc);
  std::erase_if(parts, [&](const Stmt& part) {
    return part.as<Free>() != nullptr && part.as<Free>()->buffer == buffer;
  });
  const Stmt bare = with_body(*loop, sequence(parts));
  const std::optional<Stmt> carried = is_plain ? carry(*bare.as<For>(), buffer, analyzer) : std::nullopt;
  return carry_all(carried ? *carried : with_single(stmt, buffer), kind, carry, analyzer);
}

Stmt carry_all(const Stmt& stmt, Buffering kind, Carry carry, Analyzer& analyzer) {
  const Stmt inside = map_children(
      stmt, analyzer, [&](const Stmt& child) { return carry_all(child, kind, carry, analyzer); });
  return carry_in_loop(inside, kind, carry, analyzer);
}

}  // namespace

Function carry_buffers(const Function& function, Buffering kind, Carry carry) {
  const auto is_wanted = [&](const Alloc* alloc) { return alloc->buffer->buffering == kind; };
  if (std::ranges::none_of(find_all<Alloc>(function.body), is_wanted)) return function;
  Analyzer analyzer;
  return function.with_body(carry_all(function.body, kind, carry, analyzer));
}

Stmt body_without_loop(const For& loop) {
  std::vector<Buffer> carried;
  find_carried(loop.body, carried);
  Stmt body = loop.body;
  for (const Buffer& buffer : carried) body = with_single(body, buffer);
  return body;
}

}  // namespace kiln
