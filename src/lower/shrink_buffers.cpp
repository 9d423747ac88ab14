// shrink-buffers cuts each dimension of a buffer down to the constant span that is used while it lives.
//
//   for i in range(4):                             for i in range(4):
//     alloc t: float32[16]                    =>     alloc t: float32[4]
//     for j in range(4): t[i * 4 + j] = ...          for j in range(4): t[j] = ...
#include "arith/access.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// `scope` starts with the buffer's Alloc, and is all that can use it.
Stmt shrink(const Stmt& scope, const Buffer& buffer, Analyzer& analyzer) {
  const auto accesses = filter(accesses_of(scope, buffer),
                               [](const Access& access) { return access.kind != Access::Kind::Prefetch; });
  const auto is_in_tuple = [&](const Reduce* step) {
    return step->buffers.size() > 1 && contains(step->buffers, buffer);
  };
  // A rolling buffer is found by its window, and the parts of a tuple must keep the same indices.
  if (accesses.empty() || buffer->buffering == Buffering::Rolling || is_texture(buffer) ||
      std::ranges::any_of(find_all<Reduce>(scope), is_in_tuple)) {
    return scope;
  }
  std::vector<Span> region = region_of(accesses, analyzer);
  // A warp's buffer is spread over its threads by the first index.
  if (buffer->scope == Scope::Warp && !region.empty()) region[0] = {0, buffer.shape()[0]};
  const Buffer small = edited(buffer, [&](TensorNode& node) { node.shape = map(region, &Span::extent); });
  return replace_buffer(scope, buffer, small, [&](Indices indices) {
    for (size_t i = 0; i < indices.size(); ++i) {
      if (!is_int(region[i].min, 0)) indices[i] = indices[i] - cast(indices[i].dtype(), region[i].min);
    }
    return indices;
  });
}

Stmt shrink_all(const Stmt& stmt, Analyzer& analyzer) {
  std::vector<Stmt> parts = statements_of(
      map_children(stmt, analyzer, [&](const Stmt& child) { return shrink_all(child, analyzer); }));
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    const auto* alloc = parts[i].as<Alloc>();
    if (alloc == nullptr) continue;
    const auto first = parts.begin() + static_cast<ptrdiff_t>(i);
    std::ranges::copy(statements_of(shrink(sequence({first, parts.end()}), alloc->buffer, analyzer)), first);
  }
  return sequence(parts);
}

}  // namespace

Function shrink_buffers(const Function& function) {
  Analyzer analyzer;
  return function.with_body(shrink_all(function.body, analyzer));
}

}  // namespace kiln
