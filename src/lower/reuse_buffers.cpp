// reuse-buffers gives a flat buffer the memory of an earlier one of its type and scope that is large enough
// and no longer used.
//
//   alloc a: float32[64];  A(a)   =>   alloc a: float32[64];  A(a)
//   alloc b: float32[32];  B(b)        B(a)
#include "arith/access.h"
#include "arith/simplify.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Local buffers are meant for registers, which cost nothing once they are dead.
bool is_reusable(const Stmt& stmt) {
  const auto* alloc = stmt.as<Alloc>();
  return alloc != nullptr && !alloc->condition.defined() && alloc->buffer.rank() == 1 &&
         alloc->buffer->scope != Scope::Local && alloc->buffer->buffering == Buffering::Single;
}

Stmt reuse_in(const Stmt& stmt) {
  std::vector<Stmt> parts = statements_of(stmt);
  std::vector<Buffer> earlier;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (const auto* free = parts[i].as<Free>()) std::erase(earlier, free->buffer);
    if (!is_reusable(parts[i])) continue;
    const Buffer buffer = parts[i].as<Alloc>()->buffer;
    const Stmt rest = sequence({parts.begin() + static_cast<ptrdiff_t>(i) + 1, parts.end()});
    const auto host = std::ranges::find_if(earlier, [&](const Buffer& old) {
      return old.dtype() == buffer.dtype() && old->scope == buffer->scope &&
             can_prove(buffer.shape()[0] <= old.shape()[0]) && accesses_of(rest, old).empty() &&
             !contains(map(find_all<Free>(rest), &Free::buffer), old);
    });
    if (host == earlier.end()) {
      earlier.push_back(buffer);
      continue;
    }
    parts[i] = {};
    for (Stmt& later : std::span(parts).subspan(i + 1)) later = replace_buffer(later, buffer, *host);
  }
  return sequence(parts);
}

}  // namespace

Function reuse_buffers(const Function& function) {
  return function.with_body(rewrite(function.body, reuse_in));
}

}  // namespace kiln
