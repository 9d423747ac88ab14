#include "lower/gpu/threads.h"

#include "arith/access.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {

std::optional<size_t> thread_axis_of(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  if (loop == nullptr || !loop->axis || !is_thread_axis(*loop->axis)) return std::nullopt;
  return static_cast<size_t>(*loop->axis) - static_cast<size_t>(ThreadAxis::ThreadX);
}

bool is_block_loop(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  return loop != nullptr && loop->axis && is_block_axis(*loop->axis);
}

bool one_thread_suffices(const Stmt& stmt) {
  if (stmt.as<If>() == nullptr && stmt.as<For>() == nullptr) return false;
  if (std::ranges::any_of(find_all<For>(stmt), [](const For* loop) { return loop->axis.has_value(); })) {
    return false;
  }
  const std::vector<Buffer> own = buffers_allocated(stmt);
  return std::ranges::none_of(accesses_of(stmt), [&](const Access& access) {
    const Scope scope = access.buffer->scope;
    return scope == Scope::Warp ||
           (scope == Scope::Local && access.writes() && !contains(own, access.buffer));
  });
}

ThreadGroup::ThreadGroup(const Stmt& launch) {
  walk(launch, [&](const Stmt& stmt) {
    const auto axis = thread_axis_of(stmt);
    if (!axis) return;
    const For& loop = *stmt.as<For>();
    const auto count = loop.count.as_int();
    if (!count) {
      fail(
          "loop '{}' is bound to {}, but its extent {} is not a constant\n  hint: split it, and bind the "
          "inner loop",
          name_of(loop.var), to_string(*loop.axis), to_string(loop.count));
    }
    extents[*axis] = std::max(extents[*axis], *count);
    if (!vars[*axis].defined()) vars[*axis] = loop.var;
  });
}

Axes ThreadGroup::remaining(Axes entered) const {
  Axes axes;
  for (size_t i = 0; i < extents.size(); ++i) axes[i] = extents[i] > 1 && !entered[i];
  return axes;
}

bool ThreadGroup::fills_warps(int64_t warp_size) const {
  return warp_size > 1 && size() % warp_size == 0 &&
         (extents[0] % warp_size == 0 || warp_size % extents[0] == 0);
}

Function map_launches(const Function& function, StmtRewrite rewrite) {
  return function.with_body(sequence(map(statements_of(function.body), [&](const Stmt& stmt) {
    return stmt.as<Alloc>() != nullptr || stmt.as<Free>() != nullptr ? stmt : rewrite(stmt);
  })));
}

Stmt with_copies(const Stmt& scope, const Buffer& buffer, const std::vector<Axis>& axes) {
  const Buffer copies = edited(buffer, [&](TensorNode& node) {
    node.shape = concatenated(extents_of(axes), node.shape);
    for (StrideAlignment& alignment : node.alignments) alignment.axis += axes.size();
  });
  return replace_buffer(scope, buffer, copies,
                        [&](const Indices& at) { return concatenated(vars_of(axes), at); });
}

}  // namespace kiln
